#pragma once

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "harness/observers/outputs/scan.h"
#include "harness/recorder/recorder.h"

namespace evpack::harness {

// Records the folders to which the harness copies the sandbox's files, and any file there that
// would run unasked. The harness writes there too, so it records no other change, and no `scan`.
class Copies : public Observer {
 public:
  // Throws Error for a folder that is missing.
  Copies(Recorder& recorder, const std::vector<std::string>& folders);

  void Describe() override;
  void End() override;

 private:
  Recorder& recorder_;
  const SourceId source_;
  std::vector<std::string> paths_;
  std::list<Snapshot> snapshots_;
  std::optional<Scan> scan_;
};

}  // namespace evpack::harness
