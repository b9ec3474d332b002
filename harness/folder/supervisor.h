#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "evpack/v1/records.pb.h"
#include "evpack/writer.h"
#include "format/header.h"

// The small streams that a supervisor signs, and that a run takes into its pack.
namespace evpack::harness {

inline constexpr const char* kSupervisorStream = "supervisor";

v1::Source OutsideSource(const std::string& name, const std::vector<v1::Coverage>& coverage);
v1::SourceEnd Dropped(uint64_t records);

// The bytes of a sealed stream with one outside source, whose records `write` appends.
std::string SignStream(const Key& key, const StreamOptions& options, const v1::Source& source,
                       const std::function<void(Writer&, uint32_t source)>& write);
std::string SignStopRequest(const Key& key, const std::string& run_id, const std::string& reason);

struct SignedStream {
  // Throws Error, starting with `name`, unless `bytes` are exactly one sealed stream.
  static SignedStream Parse(std::string bytes, const std::string& name);

  // The first record of a kind, or an empty one.
  const v1::Record& Find(v1::Record::BodyCase kind) const;
  // Whether the plan lists the signer.
  bool BySupervisorOf(const v1::Plan& plan) const;

  std::string bytes;
  format::StreamHeader header;
  v1::Pin pin;
  std::vector<v1::Record> records;
};

// Throws Error unless one of the plan's supervisors signed it, for this run.
SignedStream ParseStopRequest(std::string bytes, const v1::Plan& plan, const std::string& run_id);

}  // namespace evpack::harness
