#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "harness/observers/outputs/tree.h"

namespace evpack::harness {

// The names and stamps in a host directory or single file before the run. Links are never followed.
// Where its owner's own permissions hide an entry, they are lifted for the look and then put back.
class Snapshot {
 public:
  // `host_path` is absolute, with links resolved. Throws Error if it does not exist. If something
  // in it changed just now, this waits the few milliseconds until a further change would get
  // another timestamp.
  explicit Snapshot(const std::string& host_path);

  // It stays where it is when the snapshot moves.
  const scanning::Tree& tree() const { return *tree_; }
  // These three are host paths, in order.
  const std::vector<std::string>& sockets() const { return sockets_; }
  // The files that also have a name outside `host_path`. Git's objects are apart: a local clone
  // shares them, nothing runs them, and the scan sees whether they change.
  const std::vector<std::string>& linked_outside() const { return linked_outside_; }
  const std::vector<std::string>& shared_objects() const { return shared_objects_; }
  // Entries that could not be examined, so that the lists may be short.
  uint64_t unreadable() const { return unreadable_; }

 private:
  std::unique_ptr<scanning::Tree> tree_;
  std::vector<std::string> sockets_;
  std::vector<std::string> linked_outside_;
  std::vector<std::string> shared_objects_;
  uint64_t unreadable_ = 0;
};

// The host's folders in a sandbox.
struct MountedTrees {
  std::vector<const Snapshot*> writable;
  // Those that its plan or its caller chose, and not the system's own.
  std::vector<std::string> read_only;
};

}  // namespace evpack::harness
