#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "review/result.h"
#include "verifier/evidence/collector.h"
#include "verifier/run/assembly.h"

// A run's requests, artifacts and credentials, for searching many runs. No verdict depends on them.
namespace evpack::review {

// Records of one source and one UTC day that differ only in time, path and process.
struct TallyRow {
  // A request, an artifact or a credential. Its text is printable, and a fingerprint is in hex.
  v1::Record like;
  // Whether a request's host is a name or an address, and so has its one spelling.
  bool canonical = false;
  std::string run_id;
  std::string stream;
  std::string source;
  // The stream counted towards the verdicts, and its key's role may sign such a record.
  bool trusted = false;
  bool outside = false;
  uint64_t records = 0;
  // kNoTime for records without a wall time.
  int64_t first = kNoTime;
  int64_t last = kNoTime;
};

struct Tallies {
  // In the order first seen.
  std::vector<TallyRow> rows;
  // Each reason why something that the agent did may have no row. Printable.
  std::vector<std::string> omissions;
};

// A Collector that also tallies the very records that it passes on to be judged.
class TallyCollector : public Collector {
 public:
  TallyCollector(const Policy& policy, Evidence& evidence)
      : Collector(policy, evidence), read_(evidence) {}

  void OnRecord(uint64_t index, const v1::Record* record) override;

  // Call once, with the assembly of what was collected.
  Tallies Finish(const Assembly& assembly);

 private:
  struct Tally {
    const Stream* stream = nullptr;
    TallyRow row;
  };
  struct Room {
    size_t rows = 0;
    size_t bytes = 0;
    uint64_t refused = 0;
  };

  const Observer* SourceOf(const Stream& stream, uint32_t id);

  const Evidence& read_;
  const Observer* latest_source_ = nullptr;
  std::vector<Tally> tallies_;
  std::unordered_map<std::string, size_t> positions_;
  // By the kind of record, whether its source is outside, and whether it was blocked. So neither a
  // port scan nor an inside source can crowd out what an observer saw go through.
  std::map<std::tuple<int, bool, bool>, Room> rooms_;
};

}  // namespace evpack::review
