#include "review/verify.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <new>

#include "base/text.h"
#include "base/time.h"
#include "review/controls.h"
#include "review/detail/collector.h"
#include "review/measures.h"
#include "review/roster.h"
#include "review/tallies.h"
#include "schema/values.h"
#include "verifier/claims/obligations.h"
#include "verifier/evidence/collector.h"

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

bool WaiverFits(const v1::Waiver& waiver, const PackResult& pack, const Obligation& obligation,
                const Finding& finding) {
  const std::string& scope = waiver.scope();
  const bool in_scope =
      scope == "*" || Lower(scope) == pack.run_id || Printable(scope) == pack.task;
  const bool named = waiver.finding().empty() ? finding.verdict != Verdict::kRefuted
                                              : Lower(waiver.finding()) == Lower(finding.id);
  return waiver.obligation() == obligation.id && in_scope && named;
}

// Returns whether it covers a finding, or would but for its expiry.
bool ApplyWaiver(const v1::Waiver& waiver, int64_t at, PackResult& pack) {
  bool fits = false;
  const int64_t expires = Nanos(waiver.expires());
  for (Claim& claim : pack.claims) {
    for (Obligation& obligation : claim.obligations) {
      for (Finding& finding : obligation.findings) {
        if (!WaiverFits(waiver, pack, obligation, finding)) continue;
        fits = true;
        if (at >= expires) continue;
        finding.waiver = Printable(
            fmt::format("{} until {}: {}", waiver.owner(), FormatTime(expires), waiver.reason()));
      }
    }
  }
  return fits;
}

// `detailed` and `tallied` may be null.
void Judge(Evidence& evidence, const Policy& policy, const Options& options,
           const std::optional<Listing>& listing, DetailCollector* detailed, PackResult& pack,
           FactCollector* tallied = nullptr) {
  const Assembly assembly = Assemble(evidence, policy, options.checkpoints, listing);
  const Run run(assembly, policy);
  const Closure closure = Close(run);
  pack.integrity = assembly.integrity;
  if (evidence.identity) {
    pack.id = evidence.identity->Id();
    pack.sha256 = evidence.identity->FileHash();
  }
  pack.archived = assembly.archived;
  pack.run_id = run.id;
  pack.run_id_firm = std::ranges::any_of(assembly.streams, [](const Stream* stream) {
    return !stream->header.standalone && MayVouchForRuns(*stream->key);
  });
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
  if (options.onlooker) options.onlooker(evidence, run, pack);
  if (detailed != nullptr) pack.detail = detailed->Describe(run, closure, pack);
  if (tallied != nullptr) *options.facts = tallied->Finish(assembly);
  ApplyWaivers(policy, options.at, pack);
}

PackResult Verify(const std::string& path, const Policy& policy, const Options& options,
                  const std::optional<Listing>& listing,
                  const std::function<void(Collector&)>& read) {
  PackResult pack{.path = Printable(path)};
  Evidence evidence;
  if (options.digests || listing) evidence.identity.emplace();
  try {
    if (options.facts != nullptr) {
      FactCollector collector(policy, evidence);
      read(collector);
      Judge(evidence, policy, options, listing, nullptr, pack, &collector);
    } else if (options.detail) {
      DetailCollector collector(policy, evidence);
      collector.set_jobs(options.jobs);
      read(collector);
      Judge(evidence, policy, options, listing, &collector, pack);
    } else {
      Collector collector(policy, evidence);
      collector.set_jobs(options.jobs);
      read(collector);
      Judge(evidence, policy, options, listing, nullptr, pack);
    }
  } catch (const std::bad_alloc&) {
    return Unjudged(path, "there is not enough memory to verify it; give it more, or fewer --jobs");
  } catch (const std::exception& error) {
    return Unjudged(path, error.what());
  }
  return pack;
}

}  // namespace

PackResult VerifyFile(const std::string& path, const Policy& policy, const Options& options,
                      const std::optional<Listing>& listing) {
  return Verify(path, policy, options, listing,
                [&](Collector& collector) { format::ReadPackFile(path, collector); });
}

PackResult VerifyOpenFile(int fd, const std::string& path, const Policy& policy,
                          const Options& options, const std::optional<Listing>& listing) {
  return Verify(path, policy, options, listing,
                [&](Collector& collector) { format::ReadPack(fd, path, collector); });
}

PackResult VerifyBytes(std::string_view pack, const Policy& policy, const Options& options) {
  return Verify("-", policy, options, {},
                [&](Collector& collector) { format::ReadPack(pack, "-", collector); });
}

void ApplyWaivers(const Policy& policy, int64_t at, PackResult& pack) {
  if (pack.integrity != Integrity::kSealed) return;
  pack.waivers.clear();
  for (int i = 0; i < policy.source().waivers_size(); ++i) {
    if (ApplyWaiver(policy.source().waivers(i), at, pack)) pack.waivers.push_back(i);
  }
}

}  // namespace evpack::verifier
