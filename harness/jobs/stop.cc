#include <unistd.h>

#include <chrono>
#include <filesystem>
#include <future>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "harness/folder/folder.h"
#include "harness/folder/hold.h"
#include "harness/folder/supervisor.h"
#include "harness/harness.h"
#include "harness/recorder/stop_path.h"
#include "harness/system/aside.h"

namespace evpack::harness {
namespace {

constexpr size_t kLongestReason = 1000;
// Longer than a recorder waits for its sandbox to die.
constexpr int64_t kAnswerPatience = 40 * kSecond;
// For a disk or a signer, after which the kill goes ahead without it.
constexpr std::chrono::milliseconds kStepPatience{200};

struct LiveRun {
  std::string id;
  std::string socket;
  StopCall call;

  std::string ShortId() const { return Hex(id).substr(0, 8); }

  std::string Ping() const {
    const std::optional<StopCall> ping = StopCall::Connect(socket);
    if (!ping) return "has ended";
    ping->Ping();
    return ping->AwaitAnswer(kSecond).value_or("does not answer");
  }

  // The path of its pack, if it answers.
  std::string Pack() const { return std::string(Split(Ping(), '\0').front()); }

  // A run that has confirmed the kill has stopped, however long its disk takes over the seal.
  std::string AwaitOutcome(int64_t until) const {
    if (const auto outcome = call.AwaitAnswer(until - MonoNow())) return *outcome;
    const std::string standing = Ping();
    if (const size_t at = standing.find('\0'); at != standing.npos) {
      return standing.substr(at + 1) + "; its pack is not sealed yet";
    }
    return call.AwaitAnswer(0).value_or(
        fmt::format("gave no confirmation; if its recorder, process {}, is still there, kill that "
                    "and the sandbox dies with it",
                    call.Recorder()));
  }
};

// One that cannot be called keeps no other from being stopped, and goes in `failures`.
std::vector<LiveRun> LiveRuns(const Folder& folder, std::vector<std::string>& failures) {
  std::vector<LiveRun> runs;
  for (const std::string& id : folder.RunsWithSockets()) {
    const std::string socket = folder.SocketPath(id);
    try {
      if (std::optional<StopCall> call = StopCall::Connect(socket)) {
        runs.push_back({id, socket, std::move(*call)});
      } else {
        unlink(socket.c_str());  // Its recorder was killed.
      }
    } catch (const Error& error) {
      failures.emplace_back(Printable(error.what()));
    }
  }
  return runs;
}

std::vector<const LiveRun*> Choose(const std::vector<LiveRun>& runs, const StopOrder& order) {
  if (runs.empty() && order.hold) return {};
  if (runs.empty()) Fail("no run is live in this folder");
  std::vector<const LiveRun*> chosen;
  std::error_code missing;
  const bool by_pack = std::filesystem::is_regular_file(order.run, missing);
  for (const LiveRun& run : runs) {
    if (by_pack ? std::filesystem::equivalent(order.run, run.Pack(), missing)
                : Hex(run.id).starts_with(Lower(order.run))) {
      chosen.push_back(&run);
    }
  }
  if (chosen.size() == 1 || (order.all && !chosen.empty())) return chosen;
  std::string list;
  for (const LiveRun& run : runs) {
    list += fmt::format("\n  {}  {}", run.ShortId(), Printable(run.Pack()));
  }
  Fail("{}, so nothing was stopped; name one by its id or its pack, or use --all:{}",
       chosen.empty() ? "no live run is " + Printable(order.run) : "several runs are live", list);
}

template <typename Future>
bool IsPrompt(const Future& step) {
  return step.wait_for(kStepPatience) == std::future_status::ready;
}

void SendStops(const std::vector<const LiveRun*>& runs, const std::shared_future<Key>& key,
               const std::string& reason) {
  auto signing = std::async(std::launch::async, [&] {
    std::vector<std::string> requests;
    requests.reserve(runs.size());
    for (const LiveRun* run : runs) requests.push_back(SignStopRequest(key.get(), run->id, reason));
    return requests;
  });
  if (!IsPrompt(signing)) {
    for (const LiveRun* run : runs) run->call.Announce(reason);
  }
  std::vector<std::string> requests(runs.size(), "unsigned");
  std::string failure;
  try {
    requests = signing.get();
  } catch (const std::exception& error) {
    failure = error.what();
  }
  for (size_t i = 0; i < runs.size(); ++i) runs[i]->call.Stop(requests[i]);
  if (!failure.empty()) TellAside("warning: the stop is not signed: " + Printable(failure));
}

bool AwaitStops(const std::vector<const LiveRun*>& runs, const Tell& tell) {
  const int64_t until = MonoNow() + kAnswerPatience;
  bool confirmed = true;
  for (const LiveRun* run : runs) {
    const std::string outcome = run->AwaitOutcome(until);
    confirmed = confirmed && outcome.starts_with(kStopped);
    tell(fmt::format("run {} {}", run->ShortId(), Printable(outcome)));
  }
  return confirmed;
}

}  // namespace

// The plan is not read, so that a mistake in it cannot get in the way of a stop.
bool Stop(const Folder& folder, const StopOrder& order, const Tell& tell) {
  const std::string reason = Printable(order.reason.substr(0, kLongestReason));
  std::string warning;
  const std::shared_future<Key> key = std::async(std::launch::async, [&] {
    return folder.LoadKey("supervisor", [&](const std::string& line) { warning = line; });
  });
  if (IsPrompt(key)) key.get();
  // Not before the kill, since standard error may be a full pipe.
  const auto warn = [&] {
    key.wait();
    if (!warning.empty()) TellAside(std::exchange(warning, ""));
  };
  const auto stop_live_runs = [&] {
    std::vector<std::string> failures;
    const std::vector<LiveRun> runs = LiveRuns(folder, failures);
    if (!failures.empty() && !order.all) throw Error(failures.front());
    if (runs.empty()) warn();
    const std::vector<const LiveRun*> chosen =
        runs.empty() && !failures.empty() ? std::vector<const LiveRun*>() : Choose(runs, order);
    SendStops(chosen, key, reason);
    warn();
    for (const std::string& failure : failures) tell(failure + "; that run was not stopped");
    return AwaitStops(chosen, tell) && failures.empty();
  };
  if (!order.hold) return stop_live_runs();

  std::future<void> hold = std::async(std::launch::async, PlaceHold, std::cref(folder), reason);
  const bool held_first = IsPrompt(hold);
  bool confirmed = stop_live_runs();
  hold.get();
  if (!held_first) confirmed = stop_live_runs() && confirmed;
  tell("this folder is on hold, and nothing starts here until `evpack stop --lift`");
  return confirmed;
}

void Lift(const Folder& folder, const Tell& tell) {
  const v1::Plan plan = folder.ReadPlan().plan;
  // The signature shows that whoever asks can use the key.
  const std::string id = NewRunId();
  const std::string request = SignStopRequest(folder.LoadKey("supervisor", TellAside), id, "lift");
  try {
    if (!plan.supervisors().empty()) ParseStopRequest(request, plan, id);
  } catch (const Error& error) {
    Fail("the hold stays: {}; set $EVPACK_SUPERVISOR_KEY to one that is", error.what());
  }
  tell(LiftHold(folder) ? "lifted the hold" : "this folder is not on hold");
}

}  // namespace evpack::harness
