#include "format/keys.h"

#include <sodium.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "format/base64.h"
#include "format/bytes.h"
#include "format/limits.h"
#include "format/random.h"
#include "format/sha256.h"

namespace evpack::format {
namespace {

constexpr std::string_view kSecretPrefix = "PRIVATE+KEY+";
// Leads the bytes of a key in its text form.
constexpr char kEd25519 = 1;
constexpr size_t kMaxKeyFile = 4096;

std::shared_ptr<char> Guarded(size_t size) {
  InitSodium();
  auto* memory = static_cast<char*>(sodium_malloc(size));
  if (memory == nullptr) FailErrno("cannot allocate memory for a key");
  return {memory, sodium_free};
}

struct KeyText {
  std::string_view name;
  std::string_view id;
  std::string_view base64;
};

std::optional<KeyText> SplitKey(std::string_view text) {
  const size_t first = text.find('+');
  if (first == std::string_view::npos) return std::nullopt;
  // Any later plus belongs to the base64.
  const size_t second = text.find('+', first + 1);
  if (second == std::string_view::npos) return std::nullopt;
  return KeyText{text.substr(0, first), text.substr(first + 1, second - first - 1),
                 text.substr(second + 1)};
}

void CheckId(const PublicKey& key, std::string_view id) {
  if (Lower(id) != Hex(key.IdBytes())) {
    Fail("the key's id does not match its name and bytes; copy the key again, unedited");
  }
}

bool IsPem(std::string_view text) { return text.find("-----BEGIN") != text.npos; }

[[noreturn]] void RefuseAsSecret(std::string_view text) {
  if (text.find("BEGIN OPENSSH PRIVATE KEY") != text.npos) {
    Fail("this is an OpenSSH private key; load it with ssh-add, and name it as ssh-agent:FILE.pub");
  }
  if (IsPem(text)) Fail("this is a PEM file, not an evpack key; make one with `evpack key new`");
  if (IsOpenSshPublicKey(text)) {
    Fail("this is an OpenSSH public key; to sign with it, put `ssh-agent:` before it or its path");
  }
  if (LooksLikeKeyText(text) && !HoldsSecretKey(text)) {
    Fail(
        "this looks like a public key, which cannot sign; give its secret key, which starts with "
        "{}",
        kSecretPrefix);
  }
  Fail(
      "not a secret key, which is one line, {}name+id+base64, with nothing around it; copy it "
      "again, or make one with `evpack key new`",
      kSecretPrefix);
}

}  // namespace

std::string_view WithoutPadding(std::string_view text) {
  constexpr std::string_view kBom = "\xEF\xBB\xBF";
  if (text.starts_with(kBom)) text.remove_prefix(kBom.size());
  return Trim(text);
}

bool HoldsSecretKey(std::string_view text) { return text.find(kSecretPrefix) != text.npos; }

bool IsOpenSshPublicKey(std::string_view text) {
  // The type, then the base64 of a blob that starts with a small 32-bit length.
  const size_t gap = text.find_first_of(" \t");
  return gap != text.npos && Trim(text.substr(gap)).starts_with("AAAA");
}

bool LooksLikeKeyText(std::string_view text) {
  const std::optional<KeyText> parts = SplitKey(text);
  const bool has_id = parts && parts->id.size() == 8 &&
                      parts->id.find_first_not_of("0123456789abcdefABCDEF") == text.npos;
  return has_id || HoldsSecretKey(text) || IsPem(text) || IsOpenSshPublicKey(text);
}

std::string KeyFileWarning(const std::string& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_uid != geteuid() ||
      (status.st_mode & 066) == 0) {
    return "";
  }
  return fmt::format("{}: this secret key is open to other users (mode {:04o}); `chmod 600` it",
                     Printable(path), status.st_mode & 0777);
}

void CheckKeyName(std::string_view name) {
  const auto allowed = [](char c) { return c > ' ' && c <= '~' && c != '+'; };
  if (name.empty() || name.size() > kMaxKeyName || !std::ranges::all_of(name, allowed)) {
    Fail("a key's name must be 1 to {} ASCII characters, with no space and no '+'", kMaxKeyName);
  }
}

PublicKey PublicKey::Parse(std::string_view text) {
  if (HoldsSecretKey(text)) {
    Fail("this is a secret key; keep it private, and give its public key (name+id+base64) instead");
  }
  if (IsOpenSshPublicKey(WithoutPadding(text))) {
    Fail("this is OpenSSH's form; `evpack key public ssh-agent:FILE.pub` prints the one to use");
  }
  const std::optional<KeyText> parts = SplitKey(WithoutPadding(text));
  if (!parts) Fail("not a public key, which has the form name+id+base64");
  CheckKeyName(parts->name);
  const std::optional<std::string> bytes = FromBase64(parts->base64);
  if (!bytes || bytes->size() != 1 + kPublicKeySize || bytes->front() != kEd25519) {
    Fail("the public key does not end in the base64 of an Ed25519 key; copy it again, whole");
  }
  PublicKey key{std::string(parts->name), bytes->substr(1)};
  CheckId(key, parts->id);
  return key;
}

std::string PublicKey::ToString() const { return Id() + "+" + ToBase64(kEd25519 + bytes); }

std::string PublicKey::Id() const { return name + "+" + Hex(IdBytes()); }

std::string PublicKey::IdBytes() const {
  return {Sha256({name, "\n", {&kEd25519, 1}, bytes}).data(), 4};
}

bool PublicKey::Verifies(std::string_view message, std::string_view signature) const {
  InitSodium();
  return bytes.size() == kPublicKeySize && signature.size() == kSignatureSize &&
         crypto_sign_verify_detached(Unsigned(signature.data()), Unsigned(message.data()),
                                     message.size(), Unsigned(bytes.data())) == 0;
}

SecretKey SecretKey::Generate(std::string_view name) {
  const auto seed = Guarded(kSeedSize);
  randombytes_buf(seed.get(), kSeedSize);
  return FromSeed(name, {seed.get(), kSeedSize});
}

SecretKey SecretKey::FromSeed(std::string_view name, std::string_view seed) {
  CheckKeyName(name);
  if (seed.size() != kSeedSize) Fail("a seed must be {} bytes, not {}", kSeedSize, seed.size());
  const auto secret = Guarded(crypto_sign_SECRETKEYBYTES);
  SecretKey key;
  key.public_key_ = {std::string(name), std::string(kPublicKeySize, '\0')};
  crypto_sign_seed_keypair(Unsigned(key.public_key_.bytes.data()), Unsigned(secret.get()),
                           Unsigned(seed.data()));
  key.secret_ = secret;
  return key;
}

SecretKey SecretKey::Parse(std::string_view text) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    Fail("the key was saved as UTF-16; save it as UTF-8");
  }
  text = WithoutPadding(text);
  const std::optional<KeyText> parts =
      text.starts_with(kSecretPrefix) ? SplitKey(text.substr(kSecretPrefix.size())) : std::nullopt;
  if (!parts) RefuseAsSecret(text);
  if (text.find('\n') != text.npos)
    Fail("there are several lines; keep one key alone, on one line");
  const auto bytes = Guarded(1 + kSeedSize);
  size_t size = 0;
  if (sodium_base642bin(Unsigned(bytes.get()), 1 + kSeedSize, parts->base64.data(),
                        parts->base64.size(), nullptr, &size, nullptr,
                        sodium_base64_VARIANT_ORIGINAL) != 0 ||
      size != 1 + kSeedSize || *bytes != kEd25519) {
    Fail("the secret key does not end in the base64 of an Ed25519 key; copy it again, whole");
  }
  SecretKey key = FromSeed(parts->name, {bytes.get() + 1, kSeedSize});
  CheckId(key.public_key_, parts->id);
  return key;
}

SecretKey SecretKey::Load(const std::string& path) {
  // ReadFile would leave copies of the secret in ordinary memory.
  const Fd fd = OpenToRead(path);
  const auto text = Guarded(kMaxKeyFile);
  size_t size = 0;
  while (const size_t got = ReadSome(fd.get(), text.get() + size, kMaxKeyFile - size, path)) {
    size += got;
    if (size == kMaxKeyFile) Fail("{}: too large to be a key; is this the right file?", path);
  }
  try {
    return Parse({text.get(), size});
  } catch (const Error& error) {
    Fail("{}: {}", path, error.what());
  }
}

void SecretKey::Save(const std::string& path) const {
  const auto bytes = Guarded(1 + kSeedSize);
  *bytes = kEd25519;
  std::copy_n(secret_.get(), kSeedSize, bytes.get() + 1);

  const std::string prefix = std::string(kSecretPrefix) + public_key_.Id() + "+";
  // This counts a final NUL, whose place the newline takes.
  const size_t encoded = sodium_base64_encoded_len(1 + kSeedSize, sodium_base64_VARIANT_ORIGINAL);
  const size_t size = prefix.size() + encoded;
  const auto text = Guarded(size);
  std::ranges::copy(prefix, text.get());
  sodium_bin2base64(text.get() + prefix.size(), encoded, Unsigned(bytes.get()), 1 + kSeedSize,
                    sodium_base64_VARIANT_ORIGINAL);
  text.get()[size - 1] = '\n';
  WriteNewFile(path, {text.get(), size}, 0600);
}

std::string SecretKey::Sign(std::string_view message) const {
  std::string signature(kSignatureSize, '\0');
  crypto_sign_detached(Unsigned(signature.data()), nullptr, Unsigned(message.data()),
                       message.size(), Unsigned(secret_.get()));
  return signature;
}

}  // namespace evpack::format
