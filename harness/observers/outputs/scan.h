#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "evpack/v1/records.pb.h"

namespace evpack::harness {

// What a host directory or single file held before the run. Links are never followed. Where its
// owner's own permissions hide an entry, they are lifted for the look and then put back.
//
//   const Snapshot before(host_path);  // before the command is released
//   ... run, tear down ...
//   before.Compare(sink);
class Snapshot {
 public:
  // Gets a record with only its body set, which it may change or move from.
  using Sink = std::function<void(v1::Record&)>;

  // `host_path` is absolute, with links resolved. Throws Error if it does not exist. If something
  // in it changed just now, this waits the few milliseconds until a further change would get
  // another timestamp.
  explicit Snapshot(std::string host_path);
  Snapshot(Snapshot&&) noexcept;
  Snapshot& operator=(Snapshot&&) noexcept;
  ~Snapshot();

  // Host paths, in order, of the sockets and named pipes.
  const std::vector<std::string>& sockets() const;
  // Host paths, in order, of the files that also have a name outside `host_path`.
  const std::vector<std::string>& linked_outside() const;
  // Entries that could not be examined, so that the two lists may be short.
  uint64_t unreadable() const;

  // Yields a `file_change` for each difference from now, then one `scan`. Call it once no process
  // of the sandbox is left. What cannot be examined is counted, not thrown.
  void Compare(const Sink& sink) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace evpack::harness
