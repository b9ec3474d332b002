#include <unistd.h>

#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "harness/folder/folder.h"
#include "harness/harness.h"
#include "harness/recorder/stop_path.h"

namespace evpack::harness {
namespace {

constexpr size_t kLongestReason = 1000;
// Longer than a recorder waits for its sandbox to die.
constexpr int64_t kAnswerPatience = 40 * kSecond;

struct LiveRun {
  std::string id;
  std::string socket;
  StopCall call;

  std::string ShortId() const { return Hex(id).substr(0, 8); }

  // The path of its pack, if it answers.
  std::string Pack() const {
    const std::optional<StopCall> ping = StopCall::Connect(socket);
    if (!ping) return "has ended";
    ping->Ping();
    return ping->AwaitAnswer(kSecond).value_or("does not answer");
  }
};

std::vector<LiveRun> LiveRuns(const Folder& folder) {
  std::vector<LiveRun> runs;
  for (const std::string& id : folder.RunsWithSockets()) {
    const std::string socket = folder.SocketPath(id);
    if (std::optional<StopCall> call = StopCall::Connect(socket)) {
      runs.push_back({id, socket, std::move(*call)});
    } else {
      unlink(socket.c_str());  // Its recorder was killed.
    }
  }
  return runs;
}

std::vector<const LiveRun*> Choose(const std::vector<LiveRun>& runs, const StopOrder& order) {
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

}  // namespace

bool Stop(const std::string& path, const StopOrder& order, const Tell& tell) {
  // The plan is not read, so that a mistake in it cannot get in the way of a stop.
  const Folder folder(path);
  const Key key = folder.LoadKey("supervisor", TellAside);
  const std::vector<LiveRun> runs = LiveRuns(folder);
  const std::vector<const LiveRun*> chosen = Choose(runs, order);
  const std::string reason = Printable(order.reason.substr(0, kLongestReason));
  for (const LiveRun* run : chosen) run->call.Stop(SignStopRequest(key, run->id, reason));

  bool confirmed = true;
  for (const LiveRun* run : chosen) {
    const std::string outcome =
        run->call.AwaitAnswer(kAnswerPatience)
            .value_or(fmt::format(
                "gave no confirmation; if its recorder, process {}, is still there, kill that "
                "and the sandbox dies with it",
                run->call.Recorder()));
    confirmed = confirmed && outcome.starts_with(kStopped);
    tell(fmt::format("run {} {}", run->ShortId(), Printable(outcome)));
  }
  return confirmed;
}

}  // namespace evpack::harness
