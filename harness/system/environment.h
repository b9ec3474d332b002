#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "evpack/v1/records.pb.h"
#include "evpack/v1/sandbox.pb.h"

// The sandbox's environment variables, each as NAME=value.
namespace evpack::harness {

// A stand-in for a withheld secret is this and 32 hex digits. It is no secret.
inline constexpr std::string_view kStandInPrefix = "evpack-stand-in-";

// The name in NAME=value.
std::string_view NameOf(std::string_view variable);
std::optional<std::string> ValueOf(const std::string& name,
                                   const std::vector<std::string>& variables);

// Whether one of its words, which `_` separates, speaks of a secret.
bool IsSecretName(std::string_view name);

// All of our own.
std::vector<std::string> OwnEnvironment();
// A PATH, a HOME, and those of our own variables that are named.
std::vector<std::string> AllowedEnvironment(
    const google::protobuf::RepeatedPtrField<std::string>& names);
inline std::vector<std::string> AllowedEnvironment(const v1::Sandbox& settings) {
  return AllowedEnvironment(settings.environment());
}

// Neither of these keeps a value.
v1::Environment DescribeEnvironment(const std::vector<std::string>& variables);
// The variables that look like secrets, by their name or their value.
std::vector<v1::Credential> ReachableCredentials(const std::vector<std::string>& variables);

}  // namespace evpack::harness
