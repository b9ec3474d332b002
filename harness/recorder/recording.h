#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/file.h"
#include "evpack/v1/records.pb.h"
#include "harness/harness.h"
#include "harness/recorder/stop_path.h"

// The steps that recording a run takes whatever its sandbox is.
namespace evpack::harness {

// Never overwrites. `name` is for the error.
Fd CreatePack(const std::string& path, const std::string& name);

// Gives a record its source and the present time.
void DateRecord(v1::Record& record, uint32_t source);

std::string StopReasonFor(int signal);

class FenceHistory {
 public:
  // The readings to record, with that phase. A change is among them only if there is one.
  std::vector<v1::FenceReading> ToRecord(std::vector<v1::FenceReading> readings, v1::Phase phase);

 private:
  // Of each subject, serialized.
  std::map<std::string, std::string> latest_;
};

class StopPathCheck {
 public:
  // Goes the way that a stop would: by the socket's path, to the loop that `serve` runs once.
  // Returns whether it was answered, and warns once if the socket is gone.
  bool Ping(const StopSocket& socket, const std::function<void()>& serve, const Tell& tell);

 private:
  bool warned_ = false;
};

}  // namespace evpack::harness
