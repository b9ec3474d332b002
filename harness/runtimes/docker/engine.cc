#include "harness/runtimes/docker/engine.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cctype>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "format/base64.h"
#include "harness/system/process.h"

namespace evpack::harness {
namespace {

constexpr timeval kEnginePatience{.tv_sec = 30};
constexpr int kNoSuchObject = 404;

std::string FindEngineSocket() {
  constexpr std::string_view kScheme = "unix://";
  const char* variable = std::getenv("DOCKER_HOST");
  const std::string host = variable && *variable ? variable : "unix:///var/run/docker.sock";
  if (!host.starts_with(kScheme)) {
    Fail("$DOCKER_HOST must be unix://PATH: only an engine on this machine can be watched");
  }
  std::error_code error;
  std::string path = std::filesystem::canonical(host.substr(kScheme.size()), error);
  if (error) {
    Fail("{}: no Docker engine here ({}); start one, or set $DOCKER_HOST", Printable(host),
         error.message());
  }
  return path;
}

// The parser's own message would quote the text, which may hold a secret.
nlohmann::json ParseEngineAnswer(const std::string& body) {
  nlohmann::json parsed = nlohmann::json::parse(body, nullptr, false);
  if (!parsed.is_object()) Fail("the Docker engine's answer is not a JSON object");
  return parsed;
}

// Empty if the head has no such field. `name` is in lower case.
std::string_view FieldOfAnswer(std::string_view head, std::string_view name) {
  for (const std::string_view line : Split(head, '\n')) {
    const size_t colon = line.find(':');
    if (Lower(line.substr(0, colon)) == name) return Trim(line.substr(colon + 1));
  }
  return "";
}

}  // namespace

DockerEngine::DockerEngine() : socket_(FindEngineSocket()) {
  version_ = TextAt(ParseEngineAnswer(Call("GET /version")), "/Version");
}

Fd DockerEngine::Send(std::string_view request, std::string_view body,
                      std::string_view type) const {
  Fd call = Own(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "make a socket");
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(call.get(), SOL_SOCKET, option, &kEnginePatience, sizeof kEnginePatience);
  }
  sockaddr_un address{.sun_family = AF_UNIX};
  if (socket_.copy(address.sun_path, sizeof address.sun_path - 1) < socket_.size()) {
    Fail("{}: the path is too long for a socket", Printable(socket_));
  }
  if (connect(call.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    FailErrno("{}: cannot reach the Docker engine", Printable(socket_));
  }
  // With HTTP/1.0, a body is never chunked and ends with the connection.
  const std::string message =
      fmt::format("{} HTTP/1.0\r\nHost: docker\r\nContent-Type: {}\r\nContent-Length: {}\r\n\r\n{}",
                  request, type, body.size(), body);
  // The engine may refuse before it has read everything, and its answer then says why.
  for (std::string_view rest = message; !rest.empty();) {
    const ssize_t sent = send(call.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent <= 0) break;
    rest.remove_prefix(static_cast<size_t>(sent));
  }
  return call;
}

DockerEngine::Reply DockerEngine::AwaitHead(const Fd& call) const {
  Reply reply;
  std::string& head = reply.head;
  while (!head.ends_with("\r\n\r\n")) {
    char byte = 0;
    if (recv(call.get(), &byte, 1, 0) != 1) {
      Fail("{}: the Docker engine did not answer", Printable(socket_));
    }
    head += byte;
  }
  std::from_chars(head.data() + (head.find(' ') + 1), head.data() + head.size(), reply.status);
  return reply;
}

DockerEngine::Reply DockerEngine::Await(const Fd& call) const {
  Reply reply = AwaitHead(call);
  std::array<char, 16384> buffer;
  while (true) {
    const ssize_t got = recv(call.get(), buffer.data(), buffer.size(), 0);
    // A reset follows the answer to a request that was not read to its end.
    if (got == 0 || (got < 0 && errno == ECONNRESET)) return reply;
    if (got < 0) FailErrno("{}: the Docker engine's answer broke off", Printable(socket_));
    reply.body.append(buffer.data(), static_cast<size_t>(got));
  }
}

std::string DockerEngine::BodyOf(Reply reply, std::string_view request) const {
  if (reply.status / 100 == 2) return std::move(reply.body);
  Fail("{}: the Docker engine refused {}: {}", Printable(socket_), request,
       Printable(TextAt(Json::parse(reply.body, nullptr, false), "/message")));
}

std::string DockerEngine::Call(std::string_view request, std::string_view body,
                               std::string_view type) const {
  return BodyOf(Await(Send(request, body, type)), request);
}

std::optional<DockerEngine::Json> DockerEngine::Inspect(const std::string& target) const {
  const std::string request = "GET " + target;
  Reply reply = Await(Send(request));
  if (reply.status == kNoSuchObject) return std::nullopt;
  return std::make_optional(ParseEngineAnswer(BodyOf(std::move(reply), request)));
}

std::optional<int64_t> DockerEngine::ModifiedIn(const std::string& container,
                                                std::string path) const {
  // For a link, the engine gives the end of the whole chain.
  for (int look = 0; look < 2; ++look) {
    const Reply reply =
        Await(Send(fmt::format("HEAD /containers/{}/archive?path={}", container, Escape(path))));
    const auto text = format::FromBase64(FieldOfAnswer(reply.head, "x-docker-container-path-stat"));
    const Json about = Json::parse(text.value_or(""), nullptr, false);
    path = TextAt(about, "/linkTarget");
    if (path.empty()) return ParseTime(TextAt(about, "/mtime"));
  }
  return std::nullopt;
}

bool DockerEngine::ResolverOffLoopbackSince(int64_t wall_ns) const {
  ucred peer{};
  socklen_t size = sizeof peer;
  getsockopt(Send("GET /_ping").get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  const std::string process = fmt::format("/proc/{}/", peer.pid);
  const Fd name(open((process + "comm").c_str(), O_RDONLY | O_CLOEXEC));
  // Anything else that listens is a proxy, whose files say nothing of the engine's.
  const std::string listener = name ? Reread(name, process) : "";
  if (listener != "dockerd\n" && listener != "systemd\n") return false;
  const Fd root(open((process + "root").c_str(), O_PATH | O_CLOEXEC));
  open_how how{.flags = O_RDONLY | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
  const Fd file(
      static_cast<int>(syscall(SYS_openat2, root.get(), "etc/resolv.conf", &how, sizeof how)));
  if (!file) return false;
  const std::string text = Reread(file, "the engine's resolv.conf");
  struct stat about {};
  return fstat(file.get(), &about) == 0 &&
         about.st_ctim.tv_sec * kSecond + about.st_ctim.tv_nsec < wall_ns &&
         text.find("127.") == text.npos && text.find("::1") == text.npos;
}

std::string DockerEngine::Escape(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool plain = std::isalnum(byte) != 0 || c == '-' || c == '_' || c == '.';
    escaped += plain ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return escaped;
}

const DockerEngine::Json& DockerEngine::At(const Json& object, const std::string& pointer) {
  static const Json absent;
  const Json::json_pointer place(pointer);
  return object.contains(place) ? object.at(place) : absent;
}

std::string DockerEngine::TextAt(const Json& object, const std::string& pointer) {
  const Json& member = At(object, pointer);
  return member.is_string() ? member.get<std::string>() : "";
}

}  // namespace evpack::harness
