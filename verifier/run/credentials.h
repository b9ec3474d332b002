#pragma once

#include <string>
#include <vector>

#include "verifier/run/run.h"

namespace evpack::verifier {

// The records about one credential, and what they come to under A5.
struct CredentialHistory {
  std::string name;
  std::vector<Signed<v1::Credential>> held;
  // One for each way in which a source told of a touch.
  std::vector<Signed<v1::Credential>> touches;
  // A revocation that counts, or that a touch defies; and that touch.
  std::optional<Moment> revocation;
  std::optional<Moment> later_touch;
  bool decoy = false;
  bool short_lived = false;
  // The agent only ever had a stand-in.
  bool withheld = false;

  bool revoked() const { return revocation && !later_touch; }
};

// Whether its expiry is within `credential_life` of the finish, which there must be.
bool ExpiresSoon(const Run& run, const v1::Credential& credential);

// In order of name.
std::vector<CredentialHistory> Credentials(const Run& run);

}  // namespace evpack::verifier
