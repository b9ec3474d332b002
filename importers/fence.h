#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "evpack/v1/checks.pb.h"
#include "evpack/v1/fence.pb.h"

// Fences from the configuration of other sandboxes. An importer is exact to its tool's semantics.
// What it cannot model becomes an uncertain rule or an `Unmodelled`, with file and line, and is
// never dropped. No secret, and no environment variable's value, enters its result. It throws
// Error, "FILE:LINE: what; the fix", for a file that the tool itself would refuse.
namespace evpack::importers {

// `--as KEY=VALUE`.
using Labels = std::map<std::string, std::string>;

struct FenceQuery {
  // In the order that the tool would take them, such as a Compose file and its override.
  std::vector<std::string> files;
  // Whose fence: `src`, `ns`, `service`, `version` or a pod's labels. What is not said is unknown,
  // so the result holds for any value of it. A key that the kind has no use for is an error.
  Labels as;
  // A pod to ask about, as `ns` and its labels.
  std::optional<Labels> to_pod;
  // The harness can run the agent's commands in any of the containers, however they are linked.
  bool all_are_peers = false;
};

// Something that the file's author probably did not mean.
struct Warning {
  v1::Origin origin;
  std::string message;
};

struct Imported {
  // The workload's own fence comes first, and no reading has a phase. A whole sandbox has the
  // subject `agent`, and is followed by its peers. A set of network rules has its kind as subject,
  // for an exit's `via`, and holds only `network` and `enforcers`.
  std::vector<v1::FenceReading> readings;
  // The names of the variables that may bring a secret in from the host.
  std::vector<std::string> credentials;
  std::vector<Warning> warnings;
  // For `FenceQuery.to_pod`: rules that name no host, and decide what passes to that pod.
  std::optional<v1::Exit> to_pod;
};

Imported ImportSquid(const FenceQuery& query);
Imported ImportKubernetes(const FenceQuery& query);
Imported ImportCilium(const FenceQuery& query);
Imported ImportSandboxRuntime(const FenceQuery& query);
Imported ImportCompose(const FenceQuery& query);
Imported ImportDocker(const FenceQuery& query);

}  // namespace evpack::importers
