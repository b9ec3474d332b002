#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/config.h"
#include "evpack/v1/checks.pb.h"
#include "evpack/writer.h"
#include "harness/harness.h"
#include "harness/runtimes/bubblewrap/spec.h"

namespace evpack::harness {

// From 32 hex digits.
std::optional<std::string> ParseRunId(std::string_view hex);

// Leaves out the variables that hold or name a signing key.
std::vector<std::string> WithoutKeys(std::vector<std::string> variables);

// A folder that `evpack init` made. Everything here throws Error, with the fix.
class Folder {
 public:
  // `plan` is a file to read in the place of its plan.yaml, unless it is empty.
  explicit Folder(const std::string& path, const std::string& plan = "");

  // Absolute, and with the folder's own links resolved.
  std::string Path(const std::string& name) const { return path_ + "/" + name; }
  std::string KeyPath(const std::string& role) const { return Path("keys/" + role + ".key"); }
  // From $EVPACK_<ROLE>_KEY if that is set, else from KeyPath. Warns of a key file that others
  // can read.
  Key LoadKey(const std::string& role, const Tell& tell) const;
  // The files and sockets through which any role's key can be used.
  std::vector<std::string> KeyPaths() const;

  // Absolute. The plan's relative paths start beside it.
  const std::string& plan_path() const { return plan_; }
  config::PlanFile ReadPlan() const;
  // Its policy.yaml, if that can be read. It is the reviewer's file, and a run does not need it.
  const std::optional<v1::Policy>& LocalPolicy() const;
  // Its limits, or else the defaults.
  const v1::Limits& LocalLimits() const;
  // Resolved.
  std::string Workspace(const v1::Sandbox& settings) const;

  // The files under its `trust`, resolved.
  std::vector<std::string> TrustedFiles(const v1::Sandbox::Proxy& settings) const;

  // The sandbox that the plan asks for, with the keys hidden and no command yet.
  Spec SpecFor(const v1::Sandbox& settings) const;
  // The same for a service, with its command.
  Spec SpecFor(const v1::Sandbox::Service& service) const;

  // Where live runs keep their files. It is made if it is missing.
  std::string Live() const;
  std::string SocketPath(const std::string& run_id) const;
  // The ids of the runs that have a socket, live or not.
  std::vector<std::string> RunsWithSockets() const;

  // The paths with that ending in one of its folders, sorted. None, if it is missing.
  std::vector<std::string> FilesIn(const std::string& name, std::string_view ending) const;

 private:
  std::string path_;
  std::string plan_;
  mutable std::optional<std::optional<v1::Policy>> policy_;
};

}  // namespace evpack::harness
