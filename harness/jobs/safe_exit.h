#pragma once

#include "harness/recorder/recorder.h"

namespace evpack::harness {

// The plan's `safe_exit_command`: a script in the sandbox that writes to a file, which the tracer
// sees however the script is run.
class SafeExit : public Part {
 public:
  // Puts the command on the sandbox's PATH, if the plan has one.
  SafeExit(Recorder& recorder, Spec& spec);

  // If this is the command's write, records that and stops the run.
  void Notice(const v1::FileWrite& write);
  // Whether that is why the run stopped.
  bool taken() const;

 private:
  Recorder& recorder_;
};

}  // namespace evpack::harness
