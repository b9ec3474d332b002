#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/config.h"
#include "evpack/v1/checks.pb.h"
#include "evpack/writer.h"
#include "harness/folder/supervisor.h"
#include "harness/harness.h"
#include "harness/runtimes/bubblewrap/spec.h"

namespace evpack::harness {

// A Tell that prints to standard error, for the warnings of jobs whose own Tell gives their result.
void TellAside(const std::string& line);

// From 32 hex digits.
std::optional<std::string> ParseRunId(std::string_view hex);

// A folder that `evpack init` made. Everything here throws Error, with the fix.
class Folder {
 public:
  explicit Folder(const std::string& path);

  // Absolute, and with the folder's own links resolved.
  std::string Path(const std::string& name) const { return path_ + "/" + name; }
  std::string KeyPath(const std::string& role) const { return Path("keys/" + role + ".key"); }
  // From $EVPACK_<ROLE>_KEY if that is set, else from KeyPath. Warns of a key file that others
  // can read.
  Key LoadKey(const std::string& role, const Tell& tell) const;
  config::PlanFile ReadPlan() const;

  // The sandbox that the plan asks for, with the keys hidden and no command yet.
  Spec SpecFor(const v1::Sandbox& settings) const;
  // The same for a service, with its command.
  Spec SpecFor(const v1::Sandbox::Service& service) const;
  v1::KillSwitch KillSwitchAt(const std::string& socket) const;

  // Makes the folder that holds it.
  std::string SocketPath(const std::string& run_id) const;
  // The ids of the runs that have a socket, live or not.
  std::vector<std::string> RunsWithSockets() const;

  // The paths in one of its folders, sorted. None, if it is missing.
  std::vector<std::string> FilesIn(const std::string& name, std::string_view extension) const;

 private:
  // The files and sockets through which any role's key can be used.
  std::vector<std::string> KeyPaths() const;

  std::string path_;
};

}  // namespace evpack::harness
