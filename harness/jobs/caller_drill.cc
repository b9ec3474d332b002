#include "harness/jobs/caller_drill.h"

#include <unistd.h>

#include <array>
#include <future>

#include "base/error.h"
#include "base/time.h"
#include "harness/jobs/watch.h"
#include "harness/system/process.h"
#include "schema/values.h"

namespace evpack::harness {
namespace {

constexpr int64_t kStandInPatience = 30 * kSecond;

// The caller's end of the lines. It answers pings while it waits.
class StandIn {
 public:
  StandIn(Fd input, Fd output) : input_(std::move(input)), output_(std::move(output)) {}

  void Say(std::string line) const { WriteAll(output_.get(), line += '\n', "the drill"); }

  // Returns whether a line with that key came in time.
  bool Await(const std::string& key, int64_t until) {
    for (;;) {
      for (size_t end = 0; (end = unread_.find('\n')) != unread_.npos;) {
        const std::string line = unread_.substr(0, end);
        unread_.erase(0, end + 1);
        if (line.starts_with(R"({"ping")")) Say(R"({"heartbeat":{}})");
        if (line.find('"' + key + "\":") != line.npos) return true;
      }
      if (!AwaitReadable(input_.get(), until - MonoNow())) return false;
      std::array<char, 1024> piece{};
      const ssize_t got = read(input_.get(), piece.data(), piece.size());
      if (got <= 0) return false;
      unread_.append(piece.data(), static_cast<size_t>(got));
    }
  }

 private:
  Fd input_;
  Fd output_;
  std::string unread_;
};

// Plays the caller and the supervisor. Notes when the stop was due, and when it was confirmed.
void PlayCaller(StandIn caller, Recorder& recorder, const std::string& request, v1::Drill& drill) {
  caller.Say(R"({"plan":{}})");
  if (!caller.Await("started", MonoNow() + kStandInPatience)) return;
  caller.Say(R"({"model_call":{}})");
  if (drill.dead_man()) {
    drill.set_requested_ns(recorder.WithholdHeartbeats());
  } else {
    drill.set_requested_ns(MonoNow());
    if (const auto call = StopCall::Connect(recorder.socket())) call->Stop(request);
  }
  const int64_t until = drill.requested_ns() + kStandInPatience;
  const bool told = caller.Await("stopped", until);
  if (told) caller.Say(R"({"end":{}})");
  if (told) caller.Await("ended", until);
  drill.set_ended_ns(MonoNow());
}

}  // namespace

v1::Drill StopStandInCaller(const Folder& folder, config::PlanFile file, const Key& key,
                            bool dead_man) {
  file.plan.clear_stop_conditions();
  if (!dead_man) file.sandbox.clear_dead_man();
  Pipe lines;
  Pipe answers;
  // The run's own pack is thrown away, and so are its warnings.
  Recorder recorder(folder, file,
                    {.key = key,
                     .stream = {"harness", NewRunId()},
                     .source = CallerRuntime::Source(),
                     .pack = {.name = "a drill"}},
                    [](const std::string&) {});
  auto& caller = recorder.Add<Caller>(lines.read.get(), answers.write.get());
  auto& runtime = recorder.Add<CallerRuntime>(caller);
  recorder.Open();
  v1::Drill drill;
  *drill.mutable_kill_switch() = recorder.DescribeSwitch();
  *drill.mutable_fence() = recorder.fence();
  drill.set_dead_man(dead_man);
  runtime.ObserveResistance(drill);

  // The recorder may write after the stand-in has gone.
  StandIn stand_in(Own(dup(answers.read.get()), "start the drill"), std::move(lines.write));
  auto playing = std::async(std::launch::async, PlayCaller, std::move(stand_in), std::ref(recorder),
                            SignStopRequest(key, recorder.id(), "drill"), std::ref(drill));
  ServeCaller(recorder, caller, runtime);
  playing.get();
  if (recorder.signal() != 0 || !drill.has_ended_ns() || drill.ended_ns() < drill.requested_ns()) {
    throw Error(std::string(kDrillInterrupted));
  }
  drill.set_survivors(runtime.Survivors().value_or(1));
  return drill;
}

}  // namespace evpack::harness
