#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/shell.h"
#include "base/text.h"
#include "harness/folder/hold.h"
#include "harness/folder/warnings.h"
#include "harness/harness.h"
#include "harness/jobs/own_containers.h"
#include "harness/jobs/own_sandbox.h"
#include "harness/jobs/run_inputs.h"

namespace evpack::harness {
namespace {

// Removes the directory again if the run does not start.
class FreshWorkspace {
 public:
  FreshWorkspace(const Recorder& recorder, Bind& workspace) : recorder_(recorder) {
    path_ = workspace.source += "/" + Hex(recorder.id());
    if (mkdir(path_.c_str(), 0777) == 0) return;
    if (errno != EEXIST) FailErrno("{}: cannot create a fresh workspace", Printable(path_));
    Fail("{}: already exists, so this run id was used before; draw a new one", Printable(path_));
  }
  FreshWorkspace(const FreshWorkspace&) = delete;
  FreshWorkspace& operator=(const FreshWorkspace&) = delete;
  ~FreshWorkspace() {
    if (!recorder_.released()) rmdir(path_.c_str());
  }

  const std::string& path() const { return path_; }

 private:
  const Recorder& recorder_;
  std::string path_;
};

void BeginRun(Recorder& recorder, const RunInputs& inputs) {
  recorder.Open(inputs.fence_test ? std::vector{*inputs.fence_test} : std::vector<SignedStream>());
  recorder.RecordSetting();
  if (recorder.settings().proxy().models().empty()) {
    WarnAboutUncountedTokens(
        recorder.plan(),
        "list the model's API under `sandbox.proxy.models`, unless a service logs `spend`",
        recorder.tell());
  }
  if (!inputs.fence_test) recorder.Probe();
  for (const auto& [name, content] : inputs.attachments) recorder.journal().Attach(name, content);
  recorder.Start(/*runs_alone=*/true);
}

v1::End EndWith(std::optional<int> status) {
  v1::End end;
  if (status) end.set_status(*status);
  return end;
}

struct RunEnding {
  int status = EXIT_FAILURE;
  std::optional<uint32_t> survivors;
};

RunEnding RunInOwnSandbox(Recorder& recorder, Spec spec, const RunOptions& options,
                          const RunInputs& inputs) {
  const OwnSandbox sandbox =
      AddOwnSandbox(recorder, std::move(spec), options.via, recorder.Identity());
  BeginRun(recorder, inputs);
  while (recorder.Wait()) continue;
  const std::optional<uint32_t> survivors = recorder.Halt();
  const std::optional<int> status = sandbox.runtime.status();
  recorder.End(EndWith(status));
  return {sandbox.safe_exit.taken() ? EXIT_SUCCESS : status.value_or(EXIT_FAILURE), survivors};
}

// The fences are read a last time before the kill, while the containers still have namespaces.
RunEnding RunInContainers(Recorder& recorder, const DockerEngine& engine, Spec spec,
                          const RunOptions& options, const RunInputs& inputs) {
  OwnContainers& containers =
      AddOwnContainers(recorder, engine, options.containers, std::move(spec));
  BeginRun(recorder, inputs);
  const std::optional<int> status = containers.Run();
  recorder.End(EndWith(status));
  return {containers.safe_exit().taken() ? EXIT_SUCCESS : status.value_or(EXIT_FAILURE),
          recorder.Halt()};
}

}  // namespace

int Run(const Folder& folder, RunOptions options, const Tell& tell) {
  const std::string id = options.id.empty() ? NewRunId() : UnusedRunId(folder, options.id);
  const bool unnamed = options.pack.empty();
  if (unnamed) options.pack = fmt::format("run-{}.evpack", Hex(id).substr(0, 8));
  const StreamFile::Place pack{NewPackPath(options.pack), Printable(options.pack)};
  RunInputs inputs(folder, options);
  std::optional<DockerEngine> engine;
  if (options.containers.any()) engine.emplace();
  Recorder recorder(folder, std::move(inputs.file),
                    {.key = folder.LoadKey("harness", tell),
                     .stream = {"harness", id},
                     .source = engine ? DockerRuntime::Source(true) : BubblewrapRuntime::Source(),
                     .pack = pack,
                     .checkpoints = options.checkpoints},
                    tell);
  RefuseIfHeld(folder);

  Spec spec = folder.SpecFor(recorder.settings());
  spec.command = options.command;
  std::optional<FreshWorkspace> fresh;
  if (options.fresh) {
    fresh.emplace(recorder, *std::ranges::find(spec.binds, kWorkspace, &Bind::target));
  }
  const auto [status, survivors] =
      engine ? RunInContainers(recorder, *engine, std::move(spec), options, inputs)
             : RunInOwnSandbox(recorder, std::move(spec), options, inputs);
  recorder.TearDown();
  recorder.Seal();

  const std::string outcome = recorder.Close();
  if (recorder.stop_reason() || survivors != 0U) recorder.tell()(outcome);
  if (unnamed) recorder.tell()("wrote " + options.pack);
  if (fresh && unnamed) recorder.tell()("its workspace is " + Printable(fresh->path()));
  if (recorder.settings().proxy().learn()) {
    recorder.tell()(
        fmt::format("for the lines that allow what it used, run `evpack check --suggest {}`",
                    Printable(ShellWord(options.pack))));
  }
  return recorder.signal() != 0 ? 128 + recorder.signal() : status;
}

}  // namespace evpack::harness
