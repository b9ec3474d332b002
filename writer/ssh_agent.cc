// A client for two requests of the SSH agent protocol. An Ed25519 key there signs the very bytes
// that it is given (RFC 8709), which is what a signed note needs.
#include "writer/ssh_agent.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "base/time.h"
#include "format/base64.h"
#include "format/key_reference.h"
#include "format/sha256.h"
#include "writer/external_signer.h"

namespace evpack::writer {
namespace {

using format::PublicKey;

constexpr char kListRequest = 11;
constexpr char kListAnswer = 12;
constexpr char kSignRequest = 13;
constexpr char kSignAnswer = 14;
constexpr std::string_view kEd25519 = "ssh-ed25519";
// A key's comment can change and need not be a valid name, so it is not used.
constexpr const char* kDefaultName = "ssh";
constexpr size_t kMaxAnswer = size_t{256} << 10;
constexpr size_t kMaxPublicFile = size_t{16} << 10;
constexpr int64_t kPatience = 10 * kSecond;

std::string Number(size_t value) {
  return {static_cast<char>(value >> 24), static_cast<char>(value >> 16),
          static_cast<char>(value >> 8), static_cast<char>(value)};
}

std::string Sized(std::string_view bytes) { return Number(bytes.size()).append(bytes); }

std::string_view Take(std::string_view& rest, size_t size) {
  if (size > rest.size()) Fail("its answer is cut short; is this an ssh-agent?");
  const std::string_view bytes = rest.substr(0, size);
  rest.remove_prefix(size);
  return bytes;
}

size_t TakeNumber(std::string_view& rest) {
  size_t value = 0;
  for (const char byte : Take(rest, 4)) value = value << 8 | static_cast<unsigned char>(byte);
  return value;
}

std::string_view TakeSized(std::string_view& rest) { return Take(rest, TakeNumber(rest)); }

// Keys and signatures are both wrapped like this.
std::string Wrap(std::string_view bytes) { return Sized(kEd25519) + Sized(bytes); }

std::optional<std::string> Unwrap(std::string_view blob, size_t size) {
  if (blob.size() < size) return std::nullopt;
  std::string bytes(blob.substr(blob.size() - size));
  if (Wrap(bytes) != blob) return std::nullopt;
  return bytes;
}

Fd Connect(const std::string& path) {
  sockaddr_un address = {};
  address.sun_family = AF_UNIX;
  if (path.size() >= sizeof(address.sun_path)) Fail("the path is too long for a socket");
  path.copy(address.sun_path, path.size());
  Fd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  // This also bounds the wait for an agent whose queue of connections is full.
  const timeval patience{kPatience / kSecond, 0};
  if (!fd || setsockopt(fd.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) != 0) {
    FailErrno("cannot make a socket");
  }
  while (connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0) {
    if (errno != EINTR) FailErrno("is it running, and is $SSH_AUTH_SOCK right? Cannot connect");
  }
  return fd;
}

void Send(const Fd& fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t put = send(fd.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (put < 0 && errno != EINTR) FailErrno("cannot send a request");
    if (put > 0) bytes.remove_prefix(static_cast<size_t>(put));
  }
}

std::string Receive(const Fd& fd, size_t size, int64_t deadline) {
  std::string bytes(size, '\0');
  for (size_t have = 0; have < size;) {
    const int64_t left = deadline - MonoNow();
    if (left <= 0) {
      Fail("no answer in {}; restart it, or confirm sooner if it asks", FormatDuration(kPatience));
    }
    pollfd ready{fd.get(), POLLIN, 0};
    const int events = poll(&ready, 1, static_cast<int>(left / kMillisecond) + 1);
    if (events < 0 && errno != EINTR) FailErrno("cannot wait for its answer");
    if (events <= 0) continue;
    const size_t got = ReadSome(fd.get(), &bytes[have], size - have, "its answer");
    if (got == 0) Fail("it hung up without an answer; is it still running?");
    have += got;
  }
  return bytes;
}

// Returns the answer's body if it is of the `expected` type. Each request has its own connection,
// so threads share nothing, and a late answer cannot be taken for that of the next request.
std::optional<std::string> Ask(const std::string& socket, std::string_view request, char expected) {
  const int64_t deadline = MonoNow() + kPatience;
  const Fd fd = Connect(socket);
  Send(fd, Sized(request));
  const std::string head = Receive(fd, 4, deadline);
  std::string_view rest = head;
  const size_t size = TakeNumber(rest);
  if (size == 0 || size > kMaxAnswer) Fail("its answer is malformed; is this an ssh-agent?");
  const std::string answer = Receive(fd, size, deadline);
  if (answer.front() != expected) return std::nullopt;
  return answer.substr(1);
}

std::vector<PublicKey> Ed25519Keys(const std::string& socket, const std::string& name) {
  const std::optional<std::string> answer = Ask(socket, {&kListRequest, 1}, kListAnswer);
  if (!answer) Fail("it refused to list its keys; does `ssh-add -l` work?");
  std::string_view rest = *answer;
  std::vector<PublicKey> keys;
  for (size_t left = TakeNumber(rest); left > 0; --left) {
    const std::optional<std::string> bytes = Unwrap(TakeSized(rest), format::kPublicKeySize);
    TakeSized(rest);  // The comment.
    if (bytes) keys.push_back({name, *bytes});
  }
  return keys;
}

std::string Sign(const std::string& socket, const std::string& key, std::string_view message) {
  const std::string request = kSignRequest + Sized(Wrap(key)) + Sized(message) + Number(0);
  const std::optional<std::string> answer = Ask(socket, request, kSignAnswer);
  if (!answer) Fail("it refused; is it locked, or has the key expired? See `ssh-add -l`");
  std::string_view rest = *answer;
  return Unwrap(TakeSized(rest), format::kSignatureSize).value_or("");
}

PublicKey ParsePublic(std::string_view text) {
  text = format::WithoutPadding(text);
  if (text.starts_with("-----BEGIN")) Fail("this is not a public key; name the .pub file instead");
  if (!format::IsOpenSshPublicKey(text)) return PublicKey::Parse(text);
  const std::string_view type = text.substr(0, text.find_first_of(" \t"));
  if (type != kEd25519) {
    Fail("only a plain Ed25519 key can sign a pack; make one with `ssh-keygen -t ed25519`");
  }
  if (text.find('\n') != text.npos) Fail("there are several lines; give one public key");
  const std::string_view rest = Trim(text.substr(type.size()));
  const auto blob = format::FromBase64(rest.substr(0, rest.find_first_of(" \t")));
  const auto bytes = Unwrap(blob.value_or(""), format::kPublicKeySize);
  if (!bytes) Fail("the ssh-ed25519 key is damaged; copy it again, whole");
  return {kDefaultName, *bytes};
}

PublicKey ReadPublic(std::string_view wanted) {
  if (format::LooksLikeKeyText(wanted)) return ParsePublic(wanted);
  const std::string path = format::ExpandHome(wanted);
  if (!path.ends_with(".pub") && access(path.c_str(), F_OK) != 0) {
    Fail("what follows `ssh-agent:` is neither a public key nor a file; name the key's .pub file");
  }
  const std::string text = ReadFile(path, kMaxPublicFile);
  try {
    return ParsePublic(text);
  } catch (const Error& error) {
    Fail("{}: {}", Printable(path), error.what());
  }
}

// Our id, and the fingerprint that `ssh-add -l` shows.
std::string Describe(const PublicKey& key) {
  std::string fingerprint = format::ToBase64(format::View(format::Sha256({Wrap(key.bytes)})));
  std::erase(fingerprint, '=');
  return fmt::format("{} (SHA256:{})", key.Id(), fingerprint);
}

PublicKey Choose(const std::string& socket, const std::optional<PublicKey>& wanted) {
  const std::vector<PublicKey> held = Ed25519Keys(socket, wanted ? wanted->name : kDefaultName);
  if (!wanted && held.size() == 1) return held.front();
  std::vector<std::string> ids;
  for (const PublicKey& key : held) {
    if (wanted && key.bytes == wanted->bytes) return key;
    ids.push_back(Describe(key));
  }
  const std::string holds = held.empty() ? "no Ed25519 key" : Join(ids, ", ");
  if (wanted) Fail("it lacks {}, and holds {}; add the key with ssh-add", Describe(*wanted), holds);
  Fail("it holds {}; {}", holds,
       held.empty() ? "add one with ssh-add" : "choose one, as in ssh-agent:FILE.pub");
}

}  // namespace

std::shared_ptr<const format::Signer> AgentSigner(const std::string& socket,
                                                  std::string_view wanted) {
  const auto named = wanted.empty() ? std::nullopt : std::optional(ReadPublic(wanted));
  if (socket.empty()) Fail("$SSH_AUTH_SOCK is not set; start ssh-agent, and ssh-add the key");
  // The working directory may change before the last signature.
  const std::string path = std::filesystem::absolute(socket);
  const std::string holder = "ssh-agent at " + Printable(path);
  try {
    const PublicKey key = Choose(path, named);
    return std::make_shared<ExternalSigner>(
        key, holder, [path, key](std::string_view text) { return Sign(path, key.bytes, text); });
  } catch (const Error& error) {
    Fail("{}: {}", holder, error.what());
  }
}

}  // namespace evpack::writer
