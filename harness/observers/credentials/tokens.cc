#include "harness/observers/credentials/tokens.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "format/random.h"
#include "harness/observers/credentials/basic.h"
#include "harness/system/environment.h"
#include "schema/values.h"

namespace evpack::harness {
namespace {

void Check(const v1::Sandbox::Token& token, const v1::Sandbox& settings) {
  const std::string& name = token.variable();
  if (name == "PATH" || name == "HOME" || std::ranges::count(settings.environment(), name) > 0) {
    Fail("plan.yaml: `sandbox.tokens.variable` is {}, which is set already; choose another", name);
  }
}

v1::Credential AtStep(v1::Credential credential, v1::Credential::Step step) {
  credential.set_step(step);
  return credential;
}

}  // namespace

Tokens::Tokens(const Folder& folder, const v1::Sandbox& settings, const std::string& run_id,
               FingerprintKey& key)
    : key_(key), withheld_(Withhold(settings.proxy(), key)) {
  for (const v1::Sandbox::Token& token : settings.tokens()) Check(token, settings);
  if (settings.tokens().empty() &&
      ReachableCredentials(folder.SpecFor(settings).environment).empty()) {
    return;
  }
  key.Load();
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
    token.issued.set_fingerprint(key_.Of(token.secret));
  }
}

void Tokens::GiveToAgent(Spec& spec) const {
  key_.Hide(spec);
  RefuseToPassIn(withheld_, spec);
  for (const Token& token : tokens_) spec.Set(token.issued.name(), token.secret);
  for (const WithheldSecret& secret : withheld_)
    spec.Set(secret.credential.name(), secret.stand_in);
}

void Tokens::GiveToService(std::string_view service, Spec& spec) const {
  key_.Hide(spec);
  RefuseToPassIn(withheld_, spec);
  for (const Token& token : tokens_) {
    if (std::ranges::count(token.services, service) > 0)
      spec.Set(token.issued.name(), token.secret);
  }
}

std::vector<v1::Credential> Tokens::Held(const std::vector<std::string>& variables) const {
  std::vector<v1::Credential> held;
  held.reserve(tokens_.size());
  for (const Token& token : tokens_) held.push_back(token.issued);
  for (const WithheldSecret& secret : withheld_) held.push_back(secret.credential);
  for (v1::Credential& found : ReachableCredentials(variables)) {
    if (std::ranges::count(held, found.name(), &v1::Credential::name) > 0) continue;
    found.set_fingerprint(key_.Of(ValueOf(found.name(), variables).value_or("")));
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
