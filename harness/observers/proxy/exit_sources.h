#pragma once

#include <map>
#include <string>

#include "harness/recorder/recorder.h"

namespace evpack::harness {

// The sources that speak for one exit. Each kind of fact has its own, so that a gap in one casts no
// doubt on the others.
class ExitSources {
 public:
  // Declares them. `recorder` must outlive this.
  ExitSources(Recorder& recorder, size_t stream, const std::string& exit);

  void Report(v1::Record record) const;
  void ReportGap(v1::Coverage coverage, const std::string& reason) const;
  void End(uint64_t dropped) const;

 private:
  Recorder& recorder_;
  std::map<v1::Coverage, SourceId> sources_;
};

}  // namespace evpack::harness
