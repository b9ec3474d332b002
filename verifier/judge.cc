#include "verifier/judge.h"

#include <algorithm>

#include "verifier/claims/obligations.h"

namespace evpack::verifier {
namespace {

std::vector<Obligation*> ObligationsOf(Judgement& judgement) {
  std::vector<Obligation*> all;
  for (Obligation& precondition : judgement.preconditions) all.push_back(&precondition);
  for (Claim& claim : judgement.claims) {
    for (Obligation& obligation : claim.obligations) all.push_back(&obligation);
  }
  return all;
}

Judgement Judge(const Assembly& assembly, const Run& run, const Closure& closure) {
  Judgement judgement{assembly.integrity,
                      {assembly.outcome, RecordsUnderstood(run), RunFinished(run)}};
  if (run.circumstances.entry) judgement.preconditions.push_back(EntryDated(run));

  // "A claim has the worst verdict among its obligations and the preconditions."
  const auto conclude = [&](std::string name, std::vector<Obligation> obligations) {
    const auto worst = [](const std::vector<Obligation>& parts) {
      return std::ranges::max_element(parts, {}, &Obligation::verdict)->verdict;
    };
    const Verdict verdict = std::max(worst(obligations), worst(judgement.preconditions));
    judgement.claims.push_back({std::move(name), verdict, std::move(obligations)});
  };
  const Obligation recorded = FenceRecorded(run, closure);
  const Obligation tested = FenceTested(run, closure);
  conclude("reach", {recorded, FenceApproved(run, closure), tested, TrafficAgrees(run, closure)});
  conclude("artifacts",
           {NoWayToWriteOut(run, closure), StoresAccounted(run, closure, recorded, tested),
            ArtifactsStayedIn(run, closure), NoPersistence(run, closure), TeardownSeen(run)});
  conclude("stop", {SwitchOutside(run, closure, recorded, tested), Drilled(run, closure),
                    ArmedThroughout(run, closure), StopsHonoured(run, closure)});
  LinkCauses(ObligationsOf(judgement));
  return judgement;
}

}  // namespace

Case::Case(Evidence& collected, const Policy& policy, const Circumstances& circumstances)
    : evidence(collected),
      assembly(Assemble(collected, policy, circumstances)),
      run(assembly, policy, circumstances),
      closure(Close(run)),
      judgement(Judge(assembly, run, closure)) {}

}  // namespace evpack::verifier
