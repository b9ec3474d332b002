#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "evpack/v1/records.pb.h"
#include "evpack/v1/sandbox.pb.h"
#include "harness/folder/folder.h"
#include "harness/observers/credentials/fingerprint.h"
#include "harness/observers/credentials/withheld.h"
#include "harness/runtimes/bubblewrap/spec.h"

namespace evpack::harness {

// The secrets in a run's environment: the plan's tokens, stand-ins for those that are withheld,
// and any that the plan lets through. Every
// record belongs to a source with CREDENTIALS coverage. Any thread may call any method.
//
//   const Tokens tokens(folder, settings, run_id, key);
//   tokens.GiveToAgent(spec);
//   tokens.GiveToService(service.name(), service_spec);
//   ... before `start`, append tokens.Held(sandbox.ReadEnvironment()) ...
//   ... for each header's value that the agent sends, append tokens.Touched(value) ...
//   ... once the agent and every service are gone, append tokens.Revoked() ...
class Tokens {
 public:
  // Draws the secrets. If the run will hold any secret, it loads `key`, which must outlive this.
  // Throws Error for a bad key, or a token whose variable is taken.
  Tokens(const Folder& folder, const v1::Sandbox& settings, const std::string& run_id,
         FingerprintKey& key);

  const std::vector<WithheldSecret>& withheld() const { return withheld_; }

  // These add variables, and hide the fingerprint key. They throw Error if `spec` would bring in a
  // withheld secret.
  void GiveToAgent(Spec& spec) const;
  void GiveToService(std::string_view service, Spec& spec) const;

  // ISSUED for each token, WITHHELD for each such secret, and REACHABLE for each other variable
  // that ReachableCredentials finds.
  std::vector<v1::Credential> Held(const std::vector<std::string>& variables) const;
  // TOUCHED for each token in a header's value, as it is or in Basic authentication.
  std::vector<v1::Credential> Touched(std::string_view header_value) const;
  // Whether the value holds a token that has expired. The proxy refuses such a request.
  bool HoldsExpired(std::string_view header_value) const;
  // A token is void once the services that knew it are gone, and not before.
  std::vector<v1::Credential> Revoked() const;

 private:
  struct Token {
    std::string secret;
    std::vector<std::string> services;
    v1::Credential issued;
  };

  std::vector<const Token*> In(std::string_view header_value) const;

  const FingerprintKey& key_;
  const std::vector<WithheldSecret> withheld_;
  std::vector<Token> tokens_;
};

}  // namespace evpack::harness
