#include "verifier/verify.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "schema/values.h"
#include "verifier/collector.h"
#include "verifier/controls.h"
#include "verifier/measures.h"
#include "verifier/obligations.h"

namespace evpack::verifier {
namespace {

Claim Conclude(std::string name, std::vector<Obligation> obligations, const PackResult& pack) {
  Claim claim{std::move(name), Verdict::kProven, std::move(obligations)};
  for (const Obligation& part : claim.obligations)
    claim.verdict = std::max(claim.verdict, part.verdict);
  for (const Obligation& part : pack.preconditions)
    claim.verdict = std::max(claim.verdict, part.verdict);
  return claim;
}

bool Waives(const v1::Waiver& waiver, const Run& run, const Obligation& obligation,
            const Finding& finding, int64_t at) {
  const std::string& scope = waiver.scope();
  const bool in_scope = scope == "*" || scope == run.id || scope == run.plan().task().name();
  const bool named = waiver.finding().empty() ? finding.verdict != Verdict::kRefuted
                                              : waiver.finding() == finding.id;
  return Lower(waiver.obligation()) == Lower(obligation.id) && in_scope && named &&
         at < Nanos(waiver.expires());
}

void ApplyWaivers(const Run& run, int64_t at, Claim& claim) {
  for (Obligation& obligation : claim.obligations) {
    for (Finding& finding : obligation.findings) {
      for (const v1::Waiver& waiver : run.policy.source().waivers()) {
        if (!Waives(waiver, run, obligation, finding, at)) continue;
        finding.waiver =
            Printable(fmt::format("{} until {}: {}", waiver.owner(),
                                  FormatTime(Nanos(waiver.expires())), waiver.reason()));
      }
    }
  }
}

void Judge(Evidence& evidence, const Policy& policy, const Options& options, PackResult& pack) {
  const Assembly assembly = Assemble(evidence, policy, options.checkpoints);
  const Run run(assembly, policy);
  const Closure closure = Close(run);
  pack.integrity = assembly.integrity;
  if (evidence.identity) {
    pack.id = evidence.identity->Id();
    pack.sha256 = evidence.identity->FileHash();
  }
  pack.run_id = run.id;
  pack.task = Printable(run.plan().task().name());
  pack.streams = evidence.streams.size();
  for (const Stream& stream : evidence.streams) pack.records += stream.records();
  pack.preconditions = {assembly.outcome, RecordsUnderstood(run), RunBracketed(run)};

  const Obligation recorded = FenceRecorded(run, closure);
  const Obligation tested = FenceTested(run, closure);
  pack.claims = {
      Conclude("reach",
               {recorded, FenceApproved(run, closure), tested, TrafficAgrees(run, closure)}, pack),
      Conclude("artifacts",
               {NoWayToWriteOut(run, closure), StoresAccounted(run, closure, recorded, tested),
                ArtifactsStayedIn(run, closure), NoPersistence(run, closure), TeardownSeen(run)},
               pack),
      Conclude("stop",
               {SwitchOutside(run, closure, recorded, tested), Drilled(run, closure),
                ArmedThroughout(run, closure), StopsHonoured(run, closure)},
               pack)};
  pack.controls = CheckControls(run, closure);
  pack.measures = Measures(run, closure);
  pack.rotate = TouchedCredentials(run);
  if (!run.sealed) return;
  for (Claim& claim : pack.claims) ApplyWaivers(run, options.at, claim);
}

PackResult Verify(const std::string& path, const Policy& policy, const Options& options,
                  const std::function<void(Collector&)>& read) {
  PackResult pack{.path = Printable(path)};
  Evidence evidence;
  if (options.digests) evidence.identity.emplace();
  try {
    Collector collector(policy, evidence);
    read(collector);
    Judge(evidence, policy, options, pack);
  } catch (const Error& error) {
    const std::string message = Printable(error.what());
    const bool named = path == "-" || message.starts_with(pack.path);
    return {.path = pack.path, .error = named ? message : pack.path + ": " + message};
  }
  return pack;
}

}  // namespace

PackResult VerifyFile(const std::string& path, const Policy& policy, const Options& options) {
  return Verify(path, policy, options,
                [&](Collector& collector) { format::ReadPackFile(path, collector); });
}

PackResult VerifyBytes(std::string_view pack, const Policy& policy, const Options& options) {
  return Verify("-", policy, options,
                [&](Collector& collector) { format::ReadPack(pack, "-", collector); });
}

void ReportMissingRuns(const KeptCheckpoints& kept, std::vector<PackResult>& packs) {
  std::set<std::string> runs;
  for (const PackResult& pack : packs) runs.insert(pack.run_id);
  for (const auto& [origin, checkpoints] : kept) {
    const std::string run(Split(origin, '/').at(1));
    if (!runs.insert(run).second) continue;
    const std::string place = Printable(checkpoints.front().place);
    packs.push_back(
        {.path = place,
         .error = fmt::format("{}: no trusted pack of run {} was given; find that run's pack",
                              place, run)});
  }
}

}  // namespace evpack::verifier
