#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "importers/activity.h"
#include "importers/squid_log_format.h"

namespace evpack::importers {

// Turns the bytes of an access log into requests, however they are split.
class SquidLog {
 public:
  // `sink` must outlive it.
  SquidLog(SquidLogFormat format, ActivitySink& sink);

  // Leaves out the requests of each client for which this holds, if the format names clients.
  void LeaveOut(std::function<bool(std::string_view client)> is_other) {
    is_other_ = std::move(is_other);
  }

  void Feed(std::string_view bytes);
  // Takes a last line that has no line break.
  void Finish();

  std::vector<std::string> BlindSpots() const;

 private:
  void TakeLine(std::string_view line);
  std::optional<int64_t> Began(const SquidLogFormat::Fields& fields);
  std::optional<int64_t> Date(std::string_view text);

  SquidLogFormat format_;
  ActivitySink& sink_;
  std::function<bool(std::string_view)> is_other_;
  // Nanoseconds in one unit of %tu.
  int64_t fraction_unit_;
  size_t line_ = 0;
  std::string partial_;
  v1::Request request_;
  // Many lines share a date, which is slow to read.
  std::string last_date_;
  std::optional<int64_t> last_date_ns_;
};

}  // namespace evpack::importers
