#pragma once

#include <string>
#include <vector>

#include "verifier/run/run.h"

namespace evpack::verifier {

// The records about one credential.
struct CredentialHistory {
  std::string name;
  // When it was issued or found reachable; failing that, when it was touched.
  std::vector<Fact<v1::Credential>> held;
  std::vector<Fact<v1::Credential>> touches;
  // A firm revocation that came after it was last held.
  std::optional<Moment> revoked;

  bool IsDecoy() const;
  // Whether firm records give it an expiry no later than this.
  bool ExpiresBy(int64_t wall_ns) const;
};

// In order of name.
std::vector<CredentialHistory> Credentials(const Run& run);

// The latest expiry that counts as soon after the run.
int64_t SoonAfter(const Run& run);

}  // namespace evpack::verifier
