#include "harness/observers/credentials/fingerprint.h"

#include <sodium.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "format/random.h"

namespace evpack::harness {
namespace {

namespace fs = std::filesystem;

constexpr const char* kKeyVariable = "EVPACK_FINGERPRINT_KEY";
constexpr size_t kShortestKey = 32;

// Runs may start together, so the file appears whole, and the first one stays.
void MakeKey(const std::string& path) {
  mkdir(fs::path(path).parent_path().c_str(), 0700);
  const std::string draft = path + "." + Hex(format::RandomBytes(8));
  WriteNewFile(draft, Hex(format::RandomBytes(32)) + "\n", 0600);
  const int error = link(draft.c_str(), path.c_str()) == 0 ? 0 : errno;
  unlink(draft.c_str());
  errno = error;
  if (error != 0 && error != EEXIST) FailErrno("{}: cannot create", Printable(path));
}

std::string CheckedKey(std::string_view text, std::string_view name) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  text = Trim(text);
  if (text.size() < kShortestKey) {
    Fail("{}: a guess could find so short a key; use at least {} random characters",
         Printable(name), kShortestKey);
  }
  return std::string(text);
}

}  // namespace

std::string FingerprintKey::Path() const {
  if (std::getenv(kKeyVariable) != nullptr) return "";
  return fs::weakly_canonical(folder_.KeyPath("fingerprint"));
}

void FingerprintKey::Load() {
  if (!key_.empty()) return;
  if (const char* text = std::getenv(kKeyVariable)) {
    key_ = CheckedKey(text, fmt::format("${}", kKeyVariable));
    return;
  }
  const std::string path = Path();
  if (!fs::exists(path)) MakeKey(path);
  key_ = CheckedKey(ReadFile(path, 4096), path);
}

std::string FingerprintKey::Of(std::string_view secret) const {
  if (key_.empty()) return "";
  const auto bytes = [](std::string_view text) {
    return reinterpret_cast<const unsigned char*>(text.data());
  };
  format::InitSodium();
  crypto_auth_hmacsha256_state state;
  crypto_auth_hmacsha256_init(&state, bytes(key_), key_.size());
  crypto_auth_hmacsha256_update(&state, bytes(secret), secret.size());
  std::array<unsigned char, crypto_auth_hmacsha256_BYTES> digest{};
  crypto_auth_hmacsha256_final(&state, digest.data());
  return {digest.begin(), digest.end()};
}

void FingerprintKey::Hide(Spec& spec) const {
  if (key_.empty()) return;
  if (std::string path = Path(); !path.empty()) spec.hidden.push_back(std::move(path));
  // A CI secret may be exported under a second name.
  std::erase_if(spec.environment,
                [&](const std::string& set) { return set.find(key_) != std::string::npos; });
}

}  // namespace evpack::harness
