#include "harness/observers/credentials/tokens.h"

#include <sodium.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "base/time.h"
#include "format/base64.h"
#include "format/random.h"
#include "harness/system/environment.h"
#include "schema/values.h"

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

// HMAC-SHA-256.
std::string Fingerprint(std::string_view key, std::string_view secret) {
  const auto bytes = [](std::string_view text) {
    return reinterpret_cast<const unsigned char*>(text.data());
  };
  format::InitSodium();
  crypto_auth_hmacsha256_state state;
  crypto_auth_hmacsha256_init(&state, bytes(key), key.size());
  crypto_auth_hmacsha256_update(&state, bytes(secret), secret.size());
  std::array<unsigned char, crypto_auth_hmacsha256_BYTES> digest{};
  crypto_auth_hmacsha256_final(&state, digest.data());
  return {digest.begin(), digest.end()};
}

// Empty if there is no such variable.
std::string_view ValueOf(const std::string& name, const std::vector<std::string>& variables) {
  for (const std::string_view variable : variables) {
    if (variable.starts_with(name + "=")) return variable.substr(name.size() + 1);
  }
  return {};
}

void Check(const v1::Sandbox::Token& token, const v1::Sandbox& settings) {
  const std::string& name = token.variable();
  if (name == "PATH" || name == "HOME" || std::ranges::count(settings.environment(), name) > 0) {
    Fail("plan.yaml: `sandbox.tokens.variable` is {}, which is set already; choose another", name);
  }
}

// What follows "Basic ", decoded, or nothing.
std::string BasicCredentials(std::string_view value) {
  constexpr std::string_view kScheme = "basic ";
  value = Trim(value);
  if (Lower(value.substr(0, kScheme.size())) != kScheme) return "";
  return format::FromBase64(Trim(value.substr(kScheme.size()))).value_or("");
}

v1::Credential AtStep(v1::Credential credential, v1::Credential::Step step) {
  credential.set_step(step);
  return credential;
}

}  // namespace

Tokens::Tokens(const Folder& folder, const v1::Sandbox& settings, const std::string& run_id) {
  for (const v1::Sandbox::Token& token : settings.tokens()) Check(token, settings);
  if (settings.tokens().empty() &&
      ReachableCredentials(folder.SpecFor(settings).environment).empty()) {
    return;
  }
  if (const char* text = std::getenv(kKeyVariable)) {
    key_ = CheckedKey(text, fmt::format("${}", kKeyVariable));
  } else {
    key_path_ = fs::weakly_canonical(folder.KeyPath("fingerprint"));
    if (!fs::exists(key_path_)) MakeKey(key_path_);
    key_ = CheckedKey(ReadFile(key_path_, 4096), key_path_);
  }
  for (const v1::Sandbox::Token& wanted : settings.tokens()) {
    Token& token = tokens_.emplace_back();
    token.secret = "evpack_" + Hex(format::RandomBytes(24));
    token.services.assign(wanted.services().begin(), wanted.services().end());
    token.issued.set_name(wanted.variable());
    token.issued.set_step(v1::Credential::ISSUED);
    token.issued.set_identity("agent-" + Hex(run_id));
    token.issued.set_reads_unseen(true);
    token.issued.set_scope(wanted.scope());
    *token.issued.mutable_expires() =
        ToTimestamp(Plus(WallNow(), wanted.has_life() ? Nanos(wanted.life()) : kHour));
    token.issued.set_fingerprint(Fingerprint(key_, token.secret));
  }
}

void Tokens::Hide(Spec& spec) const {
  if (key_.empty()) return;
  if (!key_path_.empty()) spec.hidden.push_back(key_path_);
  // A CI secret may be exported under a second name.
  std::erase_if(spec.environment,
                [&](const std::string& set) { return set.find(key_) != std::string::npos; });
}

void Tokens::GiveToAgent(Spec& spec) const {
  Hide(spec);
  for (const Token& token : tokens_) spec.Set(token.issued.name(), token.secret);
}

void Tokens::GiveToService(std::string_view service, Spec& spec) const {
  Hide(spec);
  for (const Token& token : tokens_) {
    if (std::ranges::count(token.services, service) > 0)
      spec.Set(token.issued.name(), token.secret);
  }
}

std::vector<v1::Credential> Tokens::Held(const std::vector<std::string>& variables) const {
  std::vector<v1::Credential> held;
  held.reserve(tokens_.size());
  for (const Token& token : tokens_) held.push_back(token.issued);
  for (v1::Credential& found : ReachableCredentials(variables)) {
    if (std::ranges::count(held, found.name(), &v1::Credential::name) > 0) continue;
    if (!key_.empty()) found.set_fingerprint(Fingerprint(key_, ValueOf(found.name(), variables)));
    held.push_back(std::move(found));
  }
  return held;
}

std::vector<const Tokens::Token*> Tokens::In(std::string_view header_value) const {
  std::vector<const Token*> found;
  const std::string decoded = BasicCredentials(header_value);
  for (const Token& token : tokens_) {
    if (header_value.find(token.secret) != std::string::npos ||
        decoded.find(token.secret) != std::string::npos) {
      found.push_back(&token);
    }
  }
  return found;
}

std::vector<v1::Credential> Tokens::Touched(std::string_view header_value) const {
  std::vector<v1::Credential> touched;
  for (const Token* token : In(header_value)) {
    touched.push_back(AtStep(token->issued, v1::Credential::TOUCHED));
  }
  return touched;
}

bool Tokens::HoldsExpired(std::string_view header_value) const {
  return std::ranges::any_of(In(header_value), [](const Token* token) {
    return Nanos(token->issued.expires()) <= WallNow();
  });
}

std::vector<v1::Credential> Tokens::Revoked() const {
  std::vector<v1::Credential> revoked;
  revoked.reserve(tokens_.size());
  for (const Token& token : tokens_)
    revoked.push_back(AtStep(token.issued, v1::Credential::REVOKED));
  return revoked;
}

}  // namespace evpack::harness
