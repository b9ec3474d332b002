#include "harness/observers/kernel/kernel.h"

#include <algorithm>
#include <future>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "harness/folder/supervisor.h"
#include "harness/observers/kernel/plant.h"
#include "harness/observers/kernel/reader.h"
#include "harness/runtimes/docker/events.h"
#include "harness/runtimes/docker/runtime.h"

namespace evpack::harness {
namespace {

v1::Source KernelSource(bool has_decoys) {
  v1::Source source = OutsideSource("kernel", {v1::COVERAGE_NETWORK, v1::COVERAGE_FILES,
                                               v1::COVERAGE_PROCESSES, v1::COVERAGE_PRIVILEGES});
  if (has_decoys) source.add_coverage(v1::COVERAGE_CREDENTIALS);
  for (const char* spot : {
           "files and connections that were opened before the start",
           "what the engine does in a container for the caller, as for `docker cp`",
           "changes of owner, times or extended attributes",
           "where a path leads through symbolic links, but for a file that is opened",
           "a written file's other names, by a link or in a folder that is renamed",
           "a path, a descriptor or a refused address that another thread changes during the call",
           "traffic on loopback and Unix sockets, and among the run's containers",
       }) {
    source.add_blind_spots(spot);
  }
  return source;
}

}  // namespace

class KernelObserver::Session {
 public:
  // The kernel checks the programs while the recorder reads and probes the fence.
  Session(Recorder& recorder, const DockerEngine& engine, std::vector<std::string> containers)
      : recorder_(recorder),
        engine_(engine),
        containers_(std::move(containers)),
        loading_(std::async(std::launch::async, [] { return std::make_unique<kernel::Feed>(); })) {}

  void Note(const std::vector<v1::FenceReading>& readings) {
    if (recorder_.ended()) return;
    sandbox_ = ReadingsOfSandbox(readings);
    if (reader_) Refresh();
  }

  // Throws Error, with the fix, if there can be no source.
  void Open() {
    for (const v1::FenceReading& reading : sandbox_) {
      if (reading.fence().enforcers(0).name().find('+') == std::string::npos) continue;
      Fail("the runtime of {} has a kernel of its own; use runc or crun",
           Printable(reading.subject()));
    }
    feed_ = loading_.get();
    events_.emplace(engine_);
    for (const v1::FenceReading& reading : sandbox_) Attach(reading);
    neighbours_.Read(engine_, containers_);
    const std::vector<v1::Credential> decoys = PlantDecoys();
    source_ = recorder_.Declare(KernelSource(!decoys.empty()));
    for (const v1::Credential& decoy : decoys) recorder_.Append(source_, RecordOf(decoy));
    reader_.emplace(recorder_, *feed_, neighbours_, source_, decoys);
    DescribeSubjects();
  }

  void Begin() {
    feed_->Begin();
    reader_->Start();
  }

  int changes() const { return events_ ? events_->fd() : -1; }

  // A container that starts again has a new cgroup. The runtime records a loss of these events.
  void Follow() {
    if (!events_) return;
    for (const EngineEvents::Event& event : events_->Take()) {
      if (event.kind == EngineEvents::Event::kStarted && cgroups_.erase(event.container) > 0) {
        reader_->Gap("a container started again, and the kernel observer missed its first acts");
        Refresh();
      }
    }
  }

  void Flush() {
    if (reader_) reader_->Flush();
  }

  void Close() {
    Follow();
    events_.reset();
    feed_->Close();
    reader_->Stop();
    reader_->Flush();
  }

  void End() {
    if (feed_->Skipped(kernel::Programs::kOfActs)) {
      reader_->Gap("the kernel skipped one of the observer's programs");
    }
    const uint64_t dropped = feed_->Counts().dropped;
    recorder_.Append(source_, RecordOf(Dropped(dropped)));
    if (dropped == 0) return;
    recorder_.tell()("warning: the kernel observer had no room for " + Count(dropped, "event"));
  }

 private:
  // Nothing if it has ended.
  std::optional<ContainerProcess> ProcessOf(const std::string& id) const {
    const auto found = engine_.FindContainer(id);
    if (!found || DockerEngine::At(*found, "/State/Running") != true) return std::nullopt;
    std::optional<ContainerProcess> process = ContainerProcess::Of(*found);
    if (process) return process;
    Fail("the container's processes are not in /proc; run evpack where the engine runs");
  }

  void Attach(const v1::FenceReading& reading) {
    const std::optional<ContainerProcess> process = ProcessOf(reading.instance());
    cgroups_[reading.instance()] =
        process ? feed_->Add(*process, reading.fence().isolation().network(), since_ns_) : 0;
  }

  void DescribeSubjects() {
    for (const v1::FenceReading& reading : sandbox_) {
      reader_->Describe(cgroups_[reading.instance()], {reading.fence(), sandbox_.front().fence()});
    }
  }

  void Refresh() {
    try {
      neighbours_.Read(engine_, containers_);
      for (const v1::FenceReading& reading : sandbox_) {
        if (cgroups_.contains(reading.instance())) continue;
        reader_->Gap("a container ran in the sandbox before the kernel observer could follow it");
        Attach(reading);
      }
    } catch (const Error& error) {
      reader_->Gap(fmt::format("the kernel observer lost track of a container: {}", error.what()));
    }
    DescribeSubjects();
  }

  std::vector<v1::Credential> PlantDecoys() {
    std::vector<v1::Credential> decoys;
    for (const std::string& name : recorder_.settings().decoys()) {
      try {
        const std::optional<ContainerProcess> agent = ProcessOf(sandbox_.front().instance());
        if (!agent) break;
        feed_->AddDecoy(*agent, kernel::PlantDecoy(*agent, sandbox_.front().fence(), name),
                        decoys.size());
        v1::Credential& decoy = decoys.emplace_back();
        decoy.set_name(name);
        decoy.set_step(v1::Credential::REACHABLE);
        decoy.set_decoy(true);
      } catch (const Error& error) {
        recorder_.tell()(
            fmt::format("warning: the decoy {} is left out: {}", Printable(name), error.what()));
      }
    }
    return decoys;
  }

  Recorder& recorder_;
  const DockerEngine& engine_;
  const std::vector<std::string> containers_;
  // Before the probe, which takes the runtime as long as any other program that it lets in.
  const int64_t since_ns_ = MonoNow();
  std::future<std::unique_ptr<kernel::Feed>> loading_;
  std::unique_ptr<kernel::Feed> feed_;
  std::vector<v1::FenceReading> sandbox_;
  // By the container's id.
  std::map<std::string, uint64_t> cgroups_;
  std::optional<EngineEvents> events_;
  kernel::Neighbours neighbours_;
  SourceId source_;
  std::optional<kernel::Reader> reader_;
};

KernelObserver::KernelObserver(Recorder& recorder, const DockerEngine& engine,
                               const std::vector<std::string>& containers)
    : recorder_(recorder), session_(std::make_unique<Session>(recorder, engine, containers)) {}

KernelObserver::~KernelObserver() = default;

void KernelObserver::Note(const std::vector<v1::FenceReading>& readings) {
  if (session_) session_->Note(readings);
}

void KernelObserver::Begin() {
  try {
    session_->Open();
  } catch (const Error& error) {
    session_.reset();
    recorder_.tell()(fmt::format(
        "warning: programs, requests, writes and privilege attempts in the containers will be "
        "unknown, as there is no kernel observer: {}",
        error.what()));
  }
}

void KernelObserver::Started() {
  if (session_) session_->Begin();
}

int KernelObserver::changes() const { return session_ ? session_->changes() : -1; }

void KernelObserver::Follow() {
  if (session_) session_->Follow();
}

std::optional<uint32_t> KernelObserver::Confirm() {
  if (session_) session_->Flush();
  return 0;
}

void KernelObserver::TearDown(v1::Teardown& /*teardown*/) {
  if (!recorder_.started()) session_.reset();
  if (session_) session_->Close();
}

void KernelObserver::End() {
  if (session_) session_->End();
}

}  // namespace evpack::harness
