#pragma once

#include <array>
#include <unordered_map>

#include "format/reader.h"
#include "verifier/evidence/evidence.h"
#include "verifier/policy.h"

namespace evpack::verifier {

// Turns a pack into Evidence.
class Collector : public format::PackVisitor {
 public:
  // `stranger`, if given, stands in for each key that the policy lacks. All must outlive this.
  Collector(const Policy& policy, Evidence& evidence, const v1::TrustedKey* stranger = nullptr)
      : policy_(policy), evidence_(evidence), stranger_(stranger) {}

  void set_jobs(unsigned jobs) { jobs_ = jobs; }

  unsigned jobs() const override { return jobs_; }
  bool OnStream(const format::StreamHeader& header) override;
  void OnRecord(uint64_t index, const v1::Record* record) override;
  void OnAttachment(bool redacted, std::string_view name, std::string_view content) override;
  void OnPart(format::Kind kind, std::string_view stored) override;
  void OnUnsigned(std::string_view bytes) override;
  void OnCheckpoint(const format::Checkpoint& checkpoint, uint64_t records) override;
  void OnEnd(const format::Ending& ending) override;

 private:
  struct Producer {
    Observer* observer = nullptr;
    // The latest time of a firm record on its clock, in this stream.
    int64_t* clock = nullptr;
  };

  // Null if the record has no place in this stream.
  const Producer* FindProducer(uint64_t index, const v1::Record& record);
  void FollowClock(const v1::Record& record, const Moment& at, int64_t* clock);
  void Keep(const v1::Record& record, Observer& observer, const Moment& at, bool firm);
  void Flaw(uint64_t index, Statement what);

  const Policy& policy_;
  Evidence& evidence_;
  const v1::TrustedKey* stranger_;
  unsigned jobs_ = 1;
  Stream* stream_ = nullptr;
  std::unordered_map<uint32_t, Producer> producers_;
  // The same for small ids, without a search.
  std::array<const Producer*, 16> first_producers_{};
  std::unordered_map<std::string, int64_t> clocks_;
  // The latest wall time of a firm record in this stream, and the latest that is not on its clock.
  struct Dated {
    int64_t wall = INT64_MIN;
    const int64_t* clock = nullptr;
  };
  std::array<Dated, 2> latest_;
  ProcessTable firm_processes_;
  ProcessTable reported_processes_;
};

}  // namespace evpack::verifier
