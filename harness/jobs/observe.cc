#include "harness/jobs/observe.h"

#include <filesystem>
#include <list>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "harness/observers/credentials/credential_files.h"
#include "harness/runtimes/docker/probe_container.h"
#include "harness/runtimes/docker/runtime.h"

namespace evpack::harness {
namespace {

// The end's readings are of all that are named, so the start's must be too.
void RequireRunning(const DockerEngine& engine, const std::vector<std::string>& containers) {
  for (const std::string& given : containers) {
    const auto found = given.empty() ? std::nullopt : engine.FindContainer(given);
    if (found && DockerEngine::At(*found, "/State/Running") == true) continue;
    Fail("--container {}: no such container is running; give a name or an id from `docker ps`",
         Printable(given));
  }
}

void YieldCredentialFiles(const std::vector<v1::FenceReading>& readings, const Yield& yield) {
  CredentialSearch search;
  const auto no_fingerprint = [](std::string_view) { return std::string(); };
  for (const v1::FenceReading& reading : readings) {
    for (const FoundCredential& found : search.In(ViewOf(reading.fence()), no_fingerprint)) {
      v1::Credential credential = CredentialOf(found);
      credential.set_reads_unseen(true);
      yield(RecordOf(credential));
    }
  }
}

}  // namespace

v1::Source SourceOfParts() {
  v1::Source source = DockerRuntime::Source(/*has_containers=*/true);
  source.set_id(1);
  source.set_name("harness");
  source.clear_coverage();
  source.add_blind_spots(
      "changes to the containers between two readings of the fence, unless the harness made them");
  source.add_blind_spots("reads of a secret in a mounted file");
  source.add_blind_spots("a restart by the engine that would undo the harness's own stop");
  return source;
}

void ObserveFence(const std::vector<std::string>& containers, v1::Phase phase, const Yield& yield) {
  const DockerEngine engine;
  const bool starts = phase == v1::PHASE_START;
  if (starts) RequireRunning(engine, containers);
  DockerSandbox sandbox(engine, containers, /*may_have_ended=*/!starts);
  std::vector<v1::FenceReading> readings = sandbox.ReadFences();
  if (starts) yield(RecordOf(sandbox.environment()));
  for (v1::FenceReading& reading : readings) {
    reading.set_phase(phase);
    yield(RecordOf(reading));
  }
  if (const std::optional<std::string> reason = sandbox.Stranger()) {
    v1::Gap gap;
    gap.set_reason(*reason);
    yield(RecordOf(gap));
  }
  if (!starts) return;
  for (const v1::Credential& credential : sandbox.credentials()) yield(RecordOf(credential));
  YieldCredentialFiles(readings, yield);
  for (const v1::Store& store : sandbox.Stores()) yield(RecordOf(store));
}

void ObserveProbes(const std::vector<std::string>& containers, const Yield& yield) {
  const DockerEngine engine;
  RequireRunning(engine, containers);
  DockerSandbox sandbox(engine, containers);
  // Which of the host's addresses are tried depends on it.
  sandbox.ReadFences();
  for (const v1::Probe& probe : ProbeFromContainer(engine, sandbox.agent())) yield(RecordOf(probe));
  for (const v1::Probe& probe : sandbox.ProbeHost()) yield(RecordOf(probe));
}

void ObserveOutputs(const std::vector<std::string>& paths, const std::string& run_id,
                    const std::function<void()>& meanwhile, const Yield& yield) {
  std::set<std::string> resolved;
  std::vector<MountedPath> mounted;
  for (const std::string& path : paths) {
    std::error_code error;
    const std::string whole = std::filesystem::canonical(path, error);
    if (error) {
      Fail("{}: {}; give the host's path of a writable mount", Printable(path), error.message());
    }
    if (resolved.insert(whole).second) mounted.push_back({whole, /*writable=*/true});
  }
  Sharing sharing(/*live=*/"", run_id, mounted);
  std::list<Snapshot> snapshots;
  MountedTrees trees;
  for (const std::string& path : resolved) trees.writable.push_back(&snapshots.emplace_back(path));
  Scan scan(trees);
  sharing.Begin();
  meanwhile();
  scan.Compare([&](v1::Record& record) { yield(record); });
  for (const v1::Overlap& overlap : sharing.Leave()) yield(RecordOf(overlap));
}

}  // namespace evpack::harness
