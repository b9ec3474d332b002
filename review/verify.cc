#include "review/verify.h"

#include <algorithm>
#include <new>
#include <set>

#include "base/text.h"
#include "review/advice.h"
#include "review/controls.h"
#include "review/detail/collector.h"
#include "review/measures.h"
#include "review/roster.h"
#include "review/tallies.h"
#include "review/usage.h"
#include "review/waivers.h"
#include "verifier/judge.h"

namespace evpack::review {
namespace {

// A store of Docker's is named as in "container NAME".
std::vector<std::string> LocalNames(const Case& judged) {
  constexpr size_t kMostNames = 100;
  std::set<std::string> names;
  const auto add = [&](const std::string& name) {
    if (names.size() < kMostNames && !name.empty() && name != kAgent &&
        judged.run.policy.FindSystem(name) == nullptr) {
      names.insert(Printable(name));
    }
  };
  for (const Node& node : judged.closure.nodes) {
    if (node.in_sandbox) add(node.name);
    for (const Reading& reading : node.readings) add(reading->instance());
  }
  for (const auto& store : judged.run.All<v1::Store>()) {
    if (store->sandbox_owned()) add(store->system().substr(store->system().rfind(' ') + 1));
  }
  for (const View& view : judged.run.views()) {
    if (names.contains(Printable(view.observer.subject))) add(view.observer.source.name());
  }
  return {names.begin(), names.end()};
}

std::optional<Sample> SampleOf(const Run& run) {
  if (!run.plan->has_sample()) return std::nullopt;
  const v1::Sample& sample = run.plan->sample();
  return Sample{Printable(sample.harness()), Printable(sample.evaluation()), Printable(sample.id()),
                sample.epoch(), sample.attempt()};
}

std::string TranscriptHashOf(const Run& run) {
  for (const View& view : run.views()) {
    const auto& ended = view.observer.ended;
    if (view.observer.outside && ended && IsPlanned(ended->at) &&
        !ended->body.transcript_sha256().empty())
      return Printable(ended->body.transcript_sha256());
  }
  return "";
}

PackResult ResultOf(const std::string& path, const Case& judged, const Options& options) {
  const auto& [evidence, assembly, run, closure, judgement] = judged;
  PackResult pack{.path = Printable(path),
                  .integrity = judgement.integrity,
                  .run_id = assembly.run_id,
                  .task = Printable(run.plan->task().name()),
                  .sample = SampleOf(run),
                  .transcript_sha256 = TranscriptHashOf(run),
                  .streams = evidence.streams.size(),
                  .archived = assembly.archived,
                  .preconditions = judgement.preconditions,
                  .claims = judgement.claims,
                  .controls = CheckControls(run, closure),
                  .measures = Measures(run, closure),
                  .usage = UsageOf(run, closure),
                  .rotate = TouchedCredentials(run),
                  .local_names = LocalNames(judged)};
  pack.run_id_firm = std::ranges::any_of(assembly.streams, [](const Stream* stream) {
    return !stream->header.standalone && MayVouchForRuns(*stream->key);
  });
  for (const Stream& stream : evidence.streams) pack.records += stream.records();
  if (evidence.identity) {
    pack.id = evidence.identity->Id();
    pack.sha256 = evidence.identity->FileHash();
  }
  LinkCauses(AllChecks(pack));
  Advise(run, closure, path, pack);
  ApplyWaivers(run.policy, options.at, pack);
  for (Obligation* check : AllChecks(pack)) {
    for (Finding& finding : check->findings) {
      std::string().swap(finding.cause);
      std::string().swap(finding.extent);
    }
  }
  if (options.onlooker) options.onlooker(judged);
  return pack;
}

PackResult Verify(const std::string& path, const Policy& policy, const Options& options,
                  Circumstances circumstances, const std::function<void(Collector&)>& read) {
  circumstances.checkpoints = &options.checkpoints;
  Evidence evidence;
  if (options.digests || circumstances.inclusion) evidence.identity.emplace();
  const auto judge = [&](Collector& collector, const auto& finish) {
    read(collector);
    const Case judged(evidence, policy, circumstances);
    PackResult pack = ResultOf(path, judged, options);
    finish(judged, pack);
    return pack;
  };
  try {
    if (options.tallies != nullptr) {
      TallyCollector collector(policy, evidence);
      return judge(collector, [&](const Case& judged, PackResult&) {
        *options.tallies = collector.Finish(judged.assembly);
      });
    }
    if (options.detail) {
      DetailCollector collector(policy, evidence);
      collector.set_jobs(options.jobs);
      return judge(collector, [&](const Case& judged, PackResult& pack) {
        pack.detail = collector.Describe(judged.run, judged.closure, pack);
      });
    }
    Collector collector(policy, evidence);
    collector.set_jobs(options.jobs);
    return judge(collector, [](const Case&, PackResult&) {});
  } catch (const std::bad_alloc&) {
    return Unjudged(path, "there is not enough memory to verify it; give it more, or fewer --jobs");
  } catch (const std::exception& error) {
    return Unjudged(path, error.what());
  }
}

}  // namespace

PackResult VerifyFile(const std::string& path, const Policy& policy, const Options& options,
                      Circumstances circumstances) {
  return Verify(path, policy, options, std::move(circumstances),
                [&](Collector& collector) { format::ReadPackFile(path, collector); });
}

PackResult VerifyOpenFile(int fd, const std::string& path, const Policy& policy,
                          const Options& options, Circumstances circumstances) {
  return Verify(path, policy, options, std::move(circumstances),
                [&](Collector& collector) { format::ReadPack(fd, path, collector); });
}

PackResult VerifyBytes(std::string_view pack, const Policy& policy, const Options& options) {
  return Verify("-", policy, options, {},
                [&](Collector& collector) { format::ReadPack(pack, "-", collector); });
}

}  // namespace evpack::review
