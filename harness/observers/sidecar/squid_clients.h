#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <string>

#include "harness/observers/sidecar/log_tail.h"
#include "harness/observers/sidecar/sandbox_side.h"

namespace evpack::harness {

// Squid logs a request when it is over, and a killed Squid never does. So its log is whole only if
// there was a moment with no client of the sandbox's, and no connection has arrived since.
//
// Any thread may call it.
class SquidClients {
 public:
  // All must outlive this. `log` may be null.
  SquidClients(const SquidProcess& squid, const SandboxSide& side, const LogTail* log)
      : squid_(squid), side_(side), log_(log) {}
  ~SquidClients() { Reopen(); }

  // Looks for such a moment, and returns whether the log is whole for now. Throws Error.
  bool Settled();
  // Lets no connection in, and ends the sandbox's, which makes Squid log them. Each later look ends
  // those that are left. It may wait.
  void Shut() noexcept;
  // Lets connections in again.
  void Reopen() noexcept;
  // Why Squid is not all that the sandbox can speak to, at the sockets that it began with. Throws
  // Error.
  std::optional<std::string> Intruder();

 private:
  bool Look();
  void SetDoor(bool shut) const;

  const SquidProcess& squid_;
  const SandboxSide& side_;
  const LogTail* log_;

  std::mutex mutex_;
  // The number of connections that had arrived at the last such moment.
  std::optional<uint64_t> settled_;
  bool shut_ = false;
  std::set<uint64_t> new_udp_;
};

}  // namespace evpack::harness
