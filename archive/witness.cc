#include "archive/witness.h"

#include <algorithm>

#include "archive/cosignatures.h"
#include "archive/ledger.h"
#include "archive/witness_http.h"
#include "base/text.h"
#include "evpack/v1/policy.pb.h"
#include "format/base64.h"
#include "format/proof.h"

namespace evpack::archive {
namespace {

// Each further try means that someone else reached the witness in between.
constexpr int kMostTries = 8;
constexpr size_t kLongestQuote = 200;

// Someone else had the witness cosign entries that were added since the ledger was opened.
class Overtaken : public Error {
 public:
  using Error::Error;
};

std::string AddCheckpointBody(const Ledger& ledger, uint64_t old_size) {
  std::string body = fmt::format("old {}\n", old_size);
  const auto subtrees = std::bind_front(&Ledger::Subtree, &ledger);
  for (const format::Digest& hash : format::ProveConsistency(subtrees, old_size, ledger.size())) {
    body += format::ToBase64(format::View(hash)) + "\n";
  }
  return body + "\n" + ledger.head().note;
}

std::string CosignatureIn(const std::string& answer, const format::WitnessKey& witness,
                          const format::Checkpoint& checkpoint) {
  for (const std::string_view line : Split(answer, '\n')) {
    if (witness.Open(line, checkpoint)) return std::string(line);
  }
  Fail("its answer has no cosignature by this key; check its `key` and `url` in the policy");
}

[[noreturn]] void FailForked(uint64_t size) {
  throw Damaged(fmt::format(
      "it has seen another ledger of this origin, at size {}, so this one is forked or damaged; "
      "audit it, and find the copy that the witness saw",
      size));
}

[[noreturn]] void FailBehind(const Ledger& ledger, uint64_t seen) {
  if (Ledger::Open(ledger.folder()).size() >= seen) {
    throw Overtaken("it keeps being given later checkpoints by someone else; try again");
  }
  throw Damaged(fmt::format(
      "it has seen this ledger at size {}, and the size here is {}, so this one is rolled back or "
      "an old copy; add nothing to it, and find the copy that the witness saw",
      seen, ledger.size()));
}

[[noreturn]] void FailRefused(const Ledger& ledger, const HttpAnswer& answer) {
  const std::string said =
      fmt::format("HTTP {} \"{}\"", answer.status, Trim(answer.body).substr(0, kLongestQuote));
  if (answer.status == 403 || answer.status == 404) {
    Fail(
        "it does not know this ledger or its key ({}); ask its operator to register the origin {} "
        "with the key {}",
        said, ledger.origin(), ledger.head().key.ToString());
  }
  Fail("it answered {}; check its `url`, or try again later", said);
}

// Returns a line that verifies. The first request is from size 0, and a witness that has seen more
// answers with its size, so there is no state here to go stale.
std::string RequestCosignature(const Ledger& ledger, const format::WitnessKey& witness,
                               std::string url) {
  url.erase(url.find_last_not_of('/') + 1);
  uint64_t old_size = 0;
  for (int tries = 0; tries < kMostTries; ++tries) {
    const HttpAnswer answer =
        HttpPost(url + "/add-checkpoint", AddCheckpointBody(ledger, old_size));
    if (answer.status == 200) return CosignatureIn(answer.body, witness, ledger.checkpoint());
    if (answer.status == 422 && old_size > 0) FailForked(old_size);
    if (answer.status != 409) FailRefused(ledger, answer);
    const std::optional<uint64_t> seen = format::ParseSize(Trim(answer.body));
    // With equal sizes, the conflict is between the roots.
    if (old_size == ledger.size() && seen.value_or(old_size) == old_size) FailForked(old_size);
    if (!seen || *seen == old_size) FailRefused(ledger, answer);
    if (*seen > ledger.size()) FailBehind(ledger, *seen);
    old_size = *seen;
  }
  Fail("its size changed at each of {} requests; try again", kMostTries);
}

// Notes in the outcome why `step` fails, if it does. Returns whether it was overtaken.
bool Attempt(WitnessOutcome& outcome, const std::function<void()>& step) {
  try {
    step();
  } catch (const Damaged& error) {
    if (!outcome.contradicts) outcome.problem = error.what();
    outcome.contradicts = true;
  } catch (const Error& error) {
    if (outcome.problem.empty()) outcome.problem = error.what();
    return dynamic_cast<const Overtaken*>(&error) != nullptr;
  }
  return false;
}

}  // namespace

WitnessRound AskWitnesses(const std::string& folder, const v1::Policy& policy) {
  // A quorum must be of one checkpoint, so if one witness is ahead, all are asked again.
  for (int tries = 1;; ++tries) {
    Ledger ledger = Ledger::Open(folder);
    // A witness must not see an entry that a power cut could still take back.
    ledger.Settle();
    WitnessRound round{ledger.checkpoint()};
    format::Sightings sightings;
    bool overtaken = false;
    for (const v1::Witness& listed : policy.witnesses()) {
      const auto witness = format::WitnessKey::Parse(listed.key());
      WitnessOutcome& outcome = round.outcomes.emplace_back(WitnessOutcome{witness.Id()});
      // One that has cosigned this checkpoint is asked too: it may have seen a later one.
      overtaken |= Attempt(outcome, [&] {
        if (listed.url().empty()) return;
        StoreCosignature(folder, ledger.size(), witness,
                         RequestCosignature(ledger, witness, listed.url()));
      });
      Attempt(outcome, [&] {
        const auto stored = ReadCosignature(folder, ledger.size(), witness);
        if (!stored) Fail("it was not asked; give it a `url` in the policy");
        outcome.cosigned = stored->time;
        sightings.Add(witness, stored->time);
      });
    }
    round.witnessed = sightings.WitnessedAt(policy.witness_quorum());
    const bool contradicted = std::ranges::any_of(round.outcomes, &WitnessOutcome::contradicts);
    if (!overtaken || contradicted || tries == kMostTries) return round;
  }
}

}  // namespace evpack::archive
