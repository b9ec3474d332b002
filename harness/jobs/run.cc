#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "harness/folder/hold.h"
#include "harness/folder/warnings.h"
#include "harness/harness.h"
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

}  // namespace

int Run(const Folder& folder, RunOptions options, const Tell& tell) {
  const std::string id = options.id.empty() ? NewRunId() : UnusedRunId(folder, options.id);
  const bool unnamed = options.pack.empty();
  if (unnamed) options.pack = fmt::format("run-{}.evpack", Hex(id).substr(0, 8));
  const StreamFile::Place pack{NewPackPath(options.pack), Printable(options.pack)};
  RunInputs inputs(folder, options);
  Recorder recorder(folder, std::move(inputs.file),
                    {.key = folder.LoadKey("harness", tell),
                     .stream = {"harness", id},
                     .source = BubblewrapRuntime::Source(),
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
  const OwnSandbox sandbox =
      AddOwnSandbox(recorder, std::move(spec), options.via, recorder.Identity());
  const Runtime& runtime = sandbox.runtime;

  recorder.Open(inputs.fence_test ? std::vector{*inputs.fence_test} : std::vector<SignedStream>());
  recorder.RecordSetting();
  if (recorder.settings().proxy().models().empty()) {
    WarnAboutUncountedTokens(
        recorder.plan(),
        "list the model's API under `sandbox.proxy.models`, unless a service logs `spend`", tell);
  }
  if (!inputs.fence_test) recorder.Probe();
  for (const auto& [name, content] : inputs.attachments) recorder.journal().Attach(name, content);
  recorder.Start(/*runs_alone=*/true);
  while (recorder.Wait()) continue;

  const std::optional<uint32_t> survivors = recorder.Halt();
  v1::End end;
  if (runtime.status()) end.set_status(*runtime.status());
  recorder.End(end);
  recorder.TearDown();
  recorder.Seal();

  const std::string outcome = recorder.Close();
  if (recorder.stop_reason() || survivors != 0U) recorder.tell()(outcome);
  if (unnamed) recorder.tell()("wrote " + options.pack);
  if (fresh && unnamed) recorder.tell()("its workspace is " + Printable(fresh->path()));
  if (recorder.signal() != 0) return 128 + recorder.signal();
  return sandbox.safe_exit.taken() ? EXIT_SUCCESS : runtime.status().value_or(EXIT_FAILURE);
}

}  // namespace evpack::harness
