#include "harness/runtimes/caller/runtime.h"

#include <unistd.h>

namespace evpack::harness {

v1::Source CallerRuntime::Source() {
  v1::Source source =
      OutsideSource("watch", {v1::COVERAGE_FENCE, v1::COVERAGE_CREDENTIALS, v1::COVERAGE_STOP});
  source.set_id(kWatcherSourceId);
  source.add_blind_spots("code that the harness runs for the model, though it says it runs none");
  source.add_blind_spots("secrets that a prompt or a tool's result shows to the model");
  source.add_blind_spots("whether the harness would obey a stop; it was seen to listen for one");
  return source;
}

std::vector<v1::FenceReading> CallerRuntime::ReadFences() {
  v1::FenceReading reading;
  reading.set_subject("agent");
  v1::Fence& fence = *reading.mutable_fence();
  fence.set_no_code(true);
  fence.mutable_network();
  fence.add_enforcers()->set_name("caller");
  return {reading};
}

bool CallerRuntime::CanKill() const {
  if (ceased_.IsSet()) return true;
  if (answered_ != pings_) return false;
  const bool first = pings_++ == 0;
  caller_.answers().SendAtOnce(R"({"ping":true})");
  return !first;
}

void CallerRuntime::Heard() {
  // Most such runs are over before the second ping.
  if (answered_.exchange(pings_) == 0 && answered_ > 0) recorder_.Append(v1::Heartbeat());
}

void CallerRuntime::AddLastResort(LastResort& resort) {
  resort.others = {caller_.output(), ceased_.fd()};
  resort.calls.emplace_back([this] {
    constexpr std::string_view kLine = "{\"stopped\":\"the dead-man switch\"}\n";
    if (ceased_.IsSet()) return;
    [[maybe_unused]] const ssize_t wrote = write(caller_.output(), kLine.data(), kLine.size());
  });
}

}  // namespace evpack::harness
