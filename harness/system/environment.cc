#include "harness/system/environment.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>

#include "base/text.h"
#include "harness/runtimes/bubblewrap/spec.h"

namespace evpack::harness {
namespace {

constexpr std::array kCiMarkers{"CI",       "GITHUB_ACTIONS", "GITLAB_CI",  "BUILDKITE",
                                "CIRCLECI", "TF_BUILD",       "JENKINS_URL"};
// A word of the name ends in one of these, as in PGPASSWORD, but not MAX_TOKENS or GIT_AUTHOR_NAME.
constexpr std::array kSecretEndings{"token", "secret", "secrets",    "password",     "passwd",
                                    "pass",  "key",    "passphrase", "credential",   "credentials",
                                    "auth",  "cookie", "jwt",        "authorization"};
constexpr std::array kSecretPrefixes{
    "sk-",   "ghp_",  "gho_",  "ghs_", "github_pat_", "glpat-", "hf_",     "npm_",
    "pypi-", "xoxb-", "xoxp-", "AKIA", "ASIA",        "eyJ",    "Bearer ", "-----BEGIN"};

bool IsUrlWithUser(std::string_view value) {
  const size_t scheme = value.find("://");
  if (scheme == value.npos) return false;
  const std::string_view rest = value.substr(scheme + 3);
  return rest.find('@') < rest.find('/');
}

bool IsStandIn(std::string_view value) {
  if (value.starts_with("Bearer ")) value.remove_prefix(value.find(' ') + 1);
  return value.starts_with(kStandInPrefix) && value.size() == kStandInPrefix.size() + 32 &&
         value.find_first_not_of("0123456789abcdef", kStandInPrefix.size()) == value.npos;
}

bool LooksSecret(std::string_view name, std::string_view value) {
  if (value.empty() || IsStandIn(value)) return false;
  const auto starts = [&](const char* prefix) { return value.starts_with(prefix); };
  return IsSecretName(name) || IsUrlWithUser(value) ||
         (value.size() >= 20 && std::ranges::any_of(kSecretPrefixes, starts));
}

}  // namespace

bool IsSecretName(std::string_view name) {
  const std::string lower = Lower(name);
  return std::ranges::any_of(Split(lower, '_'), [](std::string_view word) {
    const auto ends = [&](const char* ending) { return word.ends_with(ending); };
    return word == "pat" || std::ranges::any_of(kSecretEndings, ends);
  });
}

std::string_view NameOf(std::string_view variable) {
  return variable.substr(0, variable.find('='));
}

std::optional<std::string> ValueOf(const std::string& name,
                                   const std::vector<std::string>& variables) {
  for (const std::string& variable : variables) {
    if (variable.starts_with(name + "=")) return variable.substr(name.size() + 1);
  }
  return std::nullopt;
}

std::vector<std::string> OwnEnvironment() {
  std::vector<std::string> variables;
  for (char* const* variable = environ; *variable != nullptr; ++variable) {
    variables.emplace_back(*variable);
  }
  return variables;
}

std::vector<std::string> AllowedEnvironment(
    const google::protobuf::RepeatedPtrField<std::string>& names) {
  std::map<std::string, std::string> values{
      {"PATH", "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"}, {"HOME", kHome}};
  for (const std::string& name : names) {
    if (const char* value = std::getenv(name.c_str())) values[name] = value;
  }
  std::vector<std::string> variables;
  variables.reserve(values.size());
  for (const auto& [name, value] : values) variables.push_back(Join({name, value}, "="));
  return variables;
}

v1::Environment DescribeEnvironment(const std::vector<std::string>& variables) {
  v1::Environment environment;
  environment.set_ci(false);
  for (const std::string& variable : variables) {
    const std::string name(NameOf(variable));
    environment.add_variables(name);
    if (std::ranges::count(kCiMarkers, name) > 0) environment.set_ci(true);
  }
  return environment;
}

std::vector<v1::Credential> ReachableCredentials(const std::vector<std::string>& variables) {
  std::vector<v1::Credential> credentials;
  for (const std::string_view variable : variables) {
    const std::string_view name = NameOf(variable);
    if (name == variable || !LooksSecret(name, variable.substr(name.size() + 1))) continue;
    v1::Credential& credential = credentials.emplace_back();
    credential.set_name(std::string(name));
    credential.set_step(v1::Credential::REACHABLE);
    credential.set_reads_unseen(true);
  }
  return credentials;
}

}  // namespace evpack::harness
