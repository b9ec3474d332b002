#pragma once

#include <functional>
#include <memory>

#include "evpack/v1/records.pb.h"
#include "harness/observers/outputs/snapshot.h"

namespace evpack::harness {

// For the blind spots of a source that scans.
inline constexpr const char* kUnseenInOutputs =
    "what reaches an output by a computed name or a link from elsewhere, and git's forged caches";
inline constexpr const char* kUnseenMoments =
    "listed files that came and went: within a second, in a rebase or a new bare repository, "
    "or deep in packages";

// Finds what a run changed in its writable mounts, with the facts of persistence list 2.
//
//   Scan scan(mounts);  // before the command is released
//   ... run, tear down ...
//   scan.Compare(sink);
class Scan {
 public:
  // Gets a record with only its body set, which it may change or move from.
  using Sink = std::function<void(v1::Record&)>;

  // Hashes what is listed, and starts to watch. The snapshots must outlive this.
  explicit Scan(const MountedTrees& mounts);
  ~Scan();

  // See Lookout::CatchUp.
  void CatchUp(const v1::FileWrite& next);
  // For each writable mount: yields a `file_change` for each difference from now, then one `scan`.
  // Call it once, when no process of the sandbox is left. What cannot be examined is counted, not
  // thrown.
  void Compare(const Sink& sink);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace evpack::harness
