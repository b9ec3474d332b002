#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/file.h"
#include "review/detail/detail.h"
#include "verifier/evidence/collector.h"
#include "verifier/run/closure.h"

namespace evpack::review {

// A Collector that also keeps the signed bytes of the trusted streams as they pass. Which records
// a verdict cites is known only at the end, and by then a pipe is drained and a file may have
// changed. A large pack is kept in a temporary file that has no name.
class DetailCollector : public Collector {
 public:
  DetailCollector(const Policy& policy, Evidence& evidence,
                  const v1::TrustedKey* stranger = nullptr)
      : Collector(policy, evidence, stranger), streams_read_(evidence.streams) {}

  void OnPart(format::Kind kind, std::string_view stored) override;

  // `pack` is the judgement of what was collected. Trouble goes in Detail::problem.
  std::shared_ptr<const Detail> Describe(const Run& run, const Closure& closure,
                                         const PackResult& pack);

 private:
  void Spill();
  void ReadAgain(format::PackVisitor& visitor);

  const std::deque<Stream>& streams_read_;
  // Those whose bytes are kept, in order.
  std::vector<const Stream*> streams_kept_;
  std::string bytes_;
  Fd spilt_;
  std::string problem_;
};

}  // namespace evpack::review
