#include "harness/jobs/watch.h"

#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "harness/folder/hold.h"
#include "harness/folder/warnings.h"
#include "harness/harness.h"
#include "harness/jobs/container_safe_exit.h"
#include "harness/jobs/containers.h"
#include "harness/jobs/lent_proxy.h"
#include "harness/jobs/run_inputs.h"
#include "harness/observers/caller/caller.h"
#include "harness/observers/outputs/copies.h"
#include "harness/runtimes/docker/runtime.h"

namespace evpack::harness {
namespace {

// The caller's side of the agent stops too, and its last records must precede the confirmation.
constexpr int64_t kCallerPatience = 5 * kSecond;
constexpr int64_t kMostWatchBacklog = int64_t{256} << 20;

// Takes the recorder's steps as the caller's lines ask for them.
class Watcher {
 public:
  // `proxy` and `safe_exit` may be null.
  Watcher(Recorder& recorder, Caller& caller, LentProxy* proxy, CopiedSafeExit* safe_exit,
          std::string pack)
      : recorder_(recorder),
        caller_(caller),
        proxy_(proxy),
        safe_exit_(safe_exit),
        pack_(std::move(pack)),
        lines_(caller.Listen([this](v1::Record& record) { return Intercept(record); })) {}

  // For a run with no sandbox.
  Watcher& With(CallerRuntime* runtime) {
    no_sandbox_ = runtime;
    return *this;
  }

  // Returns whether the pack was sealed.
  bool Record() {
    while (lines_.state() == LineProtocol::kOpen && !failure_) Step();
    const bool sealing = lines_.state() == LineProtocol::kSealAsked && !failure_;
    if (sealing) {
      if (!recorder_.ended()) End(v1::End());
      recorder_.TearDown();
      recorder_.Seal(lines_.seal_wall_ns());
      lines_.AnswerSealed();
    } else {
      recorder_.ConfirmStop();
      recorder_.journal().Finish();
    }
    recorder_.Close();
    lines_.answers().Drain();
    if (failure_) throw Error(*failure_);
    recorder_.journal().Check();
    return sealing;
  }

 private:
  void Step() {
    std::array<pollfd, 2> wanted = lines_.PollFds();
    // A line that is not read may be a stop, so the caller waits for a slow disk only after one.
    const bool swamped = recorder_.journal().Backlog() > kMostWatchBacklog;
    if (swamped && !told_) recorder_.Stop("the pack cannot be written as fast as records come");
    const bool waits = swamped && told_ && confirm_at_ == INT64_MAX;
    if (waits) wanted.front().fd = -1;
    recorder_.Wait(wanted, waits ? MonoNow() + 10 * kMillisecond : confirm_at_);
    PassOnStop();
    if (waits) {
      lines_.answers().Push();
    } else {
      lines_.Step();
      PassOnStop();
    }
    if (MonoNow() >= confirm_at_) {
      confirm_at_ = INT64_MAX;
      recorder_.ConfirmStop();
      if (no_sandbox_ != nullptr) AnswerStop();
    }
    try {
      recorder_.journal().Check();
    } catch (const Error& error) {
      recorder_.Stop("the pack cannot be written");
      PassOnStop();
      failure_ = error.what();
    }
  }

  // The switch has sent the kill already.
  void PassOnStop() {
    if (!recorder_.stopped().IsSet()) return;
    recorder_.stopped().Clear();
    const int64_t heard = MonoNow();
    recorder_.Halt();
    if (!std::exchange(told_, true)) {
      confirm_at_ = recorder_.ended() ? heard : heard + kCallerPatience;
      nlohmann::ordered_json line{{"stopped", *recorder_.stop_reason()}};
      if (safe_exit_ != nullptr && safe_exit_->taken()) line["safe_exit"] = true;
      lines_.answers().SendAtOnce(line.dump());
    }
    // With no sandbox, how it went is up to the caller, who has only now been told.
    if (no_sandbox_ == nullptr || recorder_.ended() || confirm_at_ == INT64_MAX) AnswerStop();
  }

  void AnswerStop() {
    recorder_.journal().Flush();
    const std::string outcome = recorder_.Outcome();
    const bool dead = outcome.starts_with(kStopped);
    recorder_.Answer(outcome + (dead ? "; its harness is to seal " + pack_ : ""));
  }

  void End(const v1::End& end) {
    if (no_sandbox_ != nullptr) no_sandbox_->Ceased();
    if (safe_exit_ != nullptr) safe_exit_->LookAgain();
    recorder_.End(end);
    if (no_sandbox_ != nullptr && told_) AnswerStop();
  }

  bool Intercept(v1::Record& record) {
    if (failure_) Fail("the run could not start");
    if (!recorder_.started() && !record.has_source()) {
      if (!record.has_plan()) Fail("the first record must be the `plan`");
      try {
        Start(record.plan());
      } catch (const Error& error) {
        failure_ = error.what();
        throw;
      }
    } else if (record.has_end()) {
      if (recorder_.ended()) Fail("the run has ended already");
      End(record.end());
      PassOnStop();
      lines_.answers().Send(R"({"ended":true})");
    } else if (record.has_heartbeat() && no_sandbox_ != nullptr) {
      no_sandbox_->Heard();
    } else if (record.has_stop_request()) {
      recorder_.Stop(Printable(record.stop_request().reason()));
    } else {
      caller_.Take(record);
    }
    return true;
  }

  void Start(const v1::Plan& given) {
    RefuseIfStopped("before");
    const v1::Plan plan = MergePlans(recorder_.plan(), given);
    nlohmann::json answer{{"started", true}};
    if (proxy_ != nullptr) answer["environment"] = proxy_->Start(plan);
    const std::string& safe_exit = recorder_.settings().safe_exit_command();
    if (!safe_exit.empty()) answer["safe_exit"] = safe_exit;
    recorder_.RecordSetting(plan);
    const bool metered = proxy_ != nullptr && !recorder_.settings().proxy().models().empty();
    // Inspect's hook sends them.
    if (!metered && plan.sample().harness() != "inspect") {
      WarnAboutUncountedTokens(recorder_.plan(), "it trips only on `spend` records from the caller",
                               recorder_.tell());
    }
    recorder_.Probe();
    RefuseIfStopped("as");
    recorder_.Start(/*runs_alone=*/false);
    RefuseIfStopped("as");
    lines_.answers().Send(answer.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  }

  void RefuseIfStopped(const char* when) {
    const std::optional<std::string> reason = recorder_.stop_reason();
    if (!reason) return;
    PassOnStop();
    Fail("the run was stopped {} it began ({})", when, *reason);
  }

  Recorder& recorder_;
  Caller& caller_;
  LentProxy* const proxy_;
  CopiedSafeExit* const safe_exit_;
  const std::string pack_;
  LineProtocol& lines_;
  CallerRuntime* no_sandbox_ = nullptr;
  bool told_ = false;
  int64_t confirm_at_ = INT64_MAX;
  std::optional<std::string> failure_;
};

}  // namespace

bool ServeCaller(Recorder& recorder, Caller& caller, CallerRuntime& runtime) {
  return Watcher(recorder, caller, nullptr, nullptr, "its pack").With(&runtime).Record();
}

bool Watch(const Folder& folder, const WatchOptions& options, const Tell& tell) {
  const std::string id = UnusedRunId(folder, options.id);
  const StreamFile::Place pack{NewPackPath(options.pack), Printable(options.pack)};
  std::optional<DockerEngine> engine;
  Recorder recorder(
      folder, folder.ReadPlan(),
      {.key = folder.LoadKey("harness", tell),
       .stream = {"harness", id},
       .source = options.no_sandbox ? CallerRuntime::Source()
                                    : DockerRuntime::Source(!options.containers.empty()),
       .pack = pack},
      tell);
  RefuseIfHeld(folder);
  recorder.journal().NumberSourcesAfter(kLastCallerSourceId);
  LentProxy* proxy = nullptr;
  CopiedSafeExit* safe_exit = nullptr;
  if (!options.containers.empty()) {
    const WatchedContainers watched = AddContainers(recorder, engine.emplace(), options.containers);
    proxy = LendProxy(recorder, *engine, options.containers, watched, options.seclude);
    safe_exit = &recorder.Add<CopiedSafeExit>(*engine);
  }
  if (!options.copies.empty()) recorder.Add<Copies>(options.copies);
  auto& caller = recorder.Add<Caller>(STDIN_FILENO, STDOUT_FILENO);
  CallerRuntime* no_sandbox = options.no_sandbox ? &recorder.Add<CallerRuntime>(caller) : nullptr;
  recorder.Open();
  // The caller is about to hear of the pack, and a roster may expect it.
  recorder.journal().Keep();
  return Watcher(recorder, caller, proxy, safe_exit, pack.name).With(no_sandbox).Record();
}

}  // namespace evpack::harness
