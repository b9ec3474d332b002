#include "harness/observers/credentials/withheld.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/text.h"
#include "format/random.h"
#include "harness/observers/credentials/fingerprint.h"
#include "harness/system/environment.h"

namespace evpack::harness {
namespace {

// A shorter one would be masked where it occurs by chance.
constexpr size_t kShortestSecret = 8;
constexpr size_t kLongestSecret = 8192;

std::string SecretIn(const std::string& variable) {
  const char* set = std::getenv(variable.c_str());
  // A value that was read from a file may have kept its line's end.
  std::string value(Trim(set != nullptr ? set : ""));
  if (value.empty()) {
    Fail("plan.yaml: `sandbox.proxy.secrets` has {0}, which is not set; export {0}", variable);
  }
  if (value.size() < kShortestSecret || value.size() > kLongestSecret ||
      !std::ranges::all_of(value, [](char c) { return c >= ' ' && c <= '~'; })) {
    Fail("${}: cannot be kept outside; give a secret of {} to {} printable ASCII characters",
         variable, kShortestSecret, kLongestSecret);
  }
  return value;
}

}  // namespace

std::vector<WithheldSecret> Withhold(const v1::Sandbox::Proxy& settings, FingerprintKey& key) {
  std::vector<WithheldSecret> secrets;
  for (const v1::Sandbox::Proxy::Secret& wanted : settings.secrets()) {
    WithheldSecret& secret = secrets.emplace_back();
    secret.value = SecretIn(wanted.variable());
    secret.stand_in = std::string(kStandInPrefix) + Hex(format::RandomBytes(16));
    secret.hosts.assign(wanted.hosts().begin(), wanted.hosts().end());
    key.Load();
    secret.credential.set_name(wanted.variable());
    secret.credential.set_step(v1::Credential::WITHHELD);
    secret.credential.set_scope(Join(secret.hosts, " "));
    secret.credential.set_fingerprint(key.Of(secret.value));
  }
  return secrets;
}

void RefuseToPassIn(const std::vector<WithheldSecret>& secrets, const Spec& spec) {
  for (const WithheldSecret& secret : secrets) {
    const auto holds = [&](const std::string& text) {
      return text.find(secret.value) != text.npos;
    };
    const std::string& name = secret.credential.name();
    if (const auto found = std::ranges::find_if(spec.environment, holds);
        found != spec.environment.end()) {
      Fail(
          "plan.yaml: {0} would bring the secret {1} into a sandbox; take {0} out of "
          "`environment`, "
          "and list it under `sandbox.proxy.secrets` if the agent needs it",
          Printable(NameOf(*found)), name);
    }
    if (std::ranges::any_of(spec.command, holds)) {
      Fail(
          "the command holds the secret {0}; let the sandbox expand it to its stand-in, as in "
          "`sh -c 'agent --key \"${0}\"'`",
          name);
    }
  }
}

}  // namespace evpack::harness
