#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "harness/observers/outputs/scan.h"
#include "harness/observers/outputs/sharing.h"
#include "harness/recorder/recorder.h"

namespace evpack::harness {

// Records what changed in the writable host mounts, and which other runs had them meanwhile. Its
// records are the recorder's own.
class Outputs : public Observer {
 public:
  // Add it before the first look at any of `paths`, which are all that the run mounts of the host.
  Outputs(Recorder& recorder, const std::vector<MountedPath>& paths);

  // `mounts` is called before the start. The snapshots that it adds must last until End.
  void AddMounts(std::function<void(MountedTrees&)> mounts) {
    mounts_.push_back(std::move(mounts));
  }
  // For a tracer to call, on its own thread, while a change of the agent's waits.
  void CatchUp(const v1::FileWrite& next) {
    if (Scan* scan = live_scan_) scan->CatchUp(next);
  }
  // After End.
  uint64_t changes_found() const { return changes_; }

  // It reads files, so add it before any part that watches for reads.
  void Describe() override;
  // Tells the other runs. Call it earlier if anything runs in the mounts before the start.
  void Begin() override;
  void Follow() override;
  void End() override;

 private:
  void Record(const std::vector<v1::Overlap>& overlaps);

  Recorder& recorder_;
  Sharing sharing_;
  std::vector<std::function<void(MountedTrees&)>> mounts_;
  std::optional<Scan> scan_;
  std::atomic<Scan*> live_scan_ = nullptr;
  uint64_t changes_ = 0;
  int64_t next_look_ns_ = 0;
  bool begun_ = false;
  bool warned_ = false;
};

}  // namespace evpack::harness
