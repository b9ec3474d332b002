#include "review/roster.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "verifier/evidence/collector.h"
#include "verifier/run/assembly.h"

namespace evpack::review {
namespace {

const v1::Attempt* AttemptIn(const Kept& kept) { return kept.As<v1::Attempt>(); }

void RefuseOtherThanRoster(const Stream& stream) {
  const bool of_others = !stream.kept.empty() && std::ranges::none_of(stream.kept, AttemptIn);
  if (stream.header.standalone && !of_others) return;
  Fail("not a roster: stream {} {}; give a standalone stream of `attempt` records",
       stream.header.name, stream.header.standalone ? "lists no attempt" : "belongs to a run");
}

// Why a stream with a trusted key may not list every attempt; otherwise empty.
std::string RosterDoubt(const Stream& stream) {
  if (stream.ending.state == format::Ending::State::kUnsupported) return "needs a newer packverify";
  if (stream.ending.state != format::Ending::State::kSealed) return "is unsealed";
  if (stream.flaw)
    return fmt::format("has a record, #{}, that is not understood", stream.flaw->index);
  for (const Observer& observer : stream.observers) {
    if (!observer.outside) return "has a source whose vantage is not `outside`";
    if (observer.gap) return "has a gap";
    if (observer.ended && observer.ended->body.dropped() > 0) return "has dropped records";
  }
  return "";
}

std::string AttemptName(const v1::Attempt& attempt) {
  return Printable(fmt::format("task {}, sample {}, epoch {}, attempt {}", attempt.task(),
                               attempt.sample(), attempt.epoch(), attempt.number()));
}

}  // namespace

bool MayVouchForRuns(const v1::TrustedKey& key) {
  return key.vantage() == v1::VANTAGE_OUTSIDE && MaySign(key.role(), v1::Record::kAttempt);
}

std::optional<PackResult> RollCall::AddRoster(const InputFile& file, const Policy& policy,
                                              std::optional<std::string_view> bytes,
                                              const std::optional<Inclusion>& inclusion) {
  std::optional<PackResult> problem;
  try {
    if (!file.error.empty()) throw Error(file.error);
    problem = Read(file.path, bytes, bytes ? inclusion : ReadReceipt(file, policy), policy);
  } catch (const std::exception& error) {
    problem = Unjudged(file.path, error.what());
  }
  if (problem && doubt_.empty()) doubt_ = "the roster " + problem->path + " cannot be relied on";
  return problem;
}

std::optional<PackResult> RollCall::Read(const std::string& path,
                                         std::optional<std::string_view> bytes,
                                         const std::optional<Inclusion>& inclusion,
                                         const Policy& policy) {
  Evidence evidence;
  if (inclusion) evidence.identity.emplace();
  Collector collector(policy, evidence);
  bytes ? format::ReadPack(*bytes, path, collector) : format::ReadPackFile(path, collector);
  const Assembly assembly = Assemble(evidence, policy, {.inclusion = inclusion});
  for (const Stream* stream : assembly.streams) RefuseOtherThanRoster(*stream);

  // An assembly without a plan is at best unsealed, so only worse than that counts.
  Integrity integrity = Integrity::kSealed;
  std::string problem;
  std::optional<Statement> flaw;
  if (assembly.integrity >= Integrity::kUntrusted) {
    integrity = assembly.integrity;
    flaw = assembly.outcome.findings.front().what;
  }
  RosterFile& roster = rosters_.emplace_back(RosterFile{Printable(path)});
  for (const Stream* stream : assembly.streams) {
    if (MayVouchForRuns(*stream->key)) {
      for (const Kept& kept : stream->kept) {
        const v1::Attempt* attempt = AttemptIn(kept);
        if (attempt == nullptr) continue;
        Enrol(*attempt);
        ++roster.attempts;
      }
    } else if (integrity == Integrity::kSealed) {
      integrity = Integrity::kUntrusted;
      problem = fmt::format(
          "it is signed by {}, which the policy does not have as an outside `harness` key; sign "
          "rosters with the harness's key",
          stream->header.key.Id());
    }
  }
  if (integrity != Integrity::kSealed) {
    PackResult result =
        Unjudged(path, fmt::format("{}: the roster is {}: {}", path, Name(integrity), problem));
    result.error_ends_in = flaw;
    result.integrity = roster.integrity = integrity;
    return result;
  }

  std::string doubt = evidence.debris.empty() ? "" : "is unsealed";
  if (!evidence.debris.empty()) roster.integrity = Integrity::kUnsealed;
  for (const Stream& stream : evidence.streams) {
    if (doubt.empty()) doubt = RosterDoubt(stream);
    if (stream.ending.state != format::Ending::State::kSealed)
      roster.integrity = Integrity::kUnsealed;
  }
  if (doubt.empty()) return std::nullopt;
  // Unless this fails the gate, cutting a roster short would let its later packs be withheld.
  const std::string why = fmt::format("{} {}, so there may have been more attempts", path, doubt);
  if (doubt_.empty()) doubt_ = Printable(why);
  PackResult result = Unjudged(
      path, fmt::format("the roster {}, so there may have been more attempts; get the whole roster "
                        "from the harness, or run the evaluation again",
                        doubt));
  result.only_doubt = true;
  return result;
}

void RollCall::Enrol(const v1::Attempt& attempt) {
  Entry entry{Printable(Lower(attempt.run_id())), AttemptName(attempt), rosters_.size() - 1};
  const auto [first, is_new] = by_run_.emplace(entry.run_id, entries_.size());
  if (!is_new) {
    if (entries_[first->second].name == entry.name) return;
    if (!sharers_.insert(entry.run_id + "\n" + entry.name).second) return;
    entry.shares_run = true;
  }
  entries_.push_back(std::move(entry));
}

void RollCall::AddPack(const PackResult& pack) {
  if (!pack.error.empty()) return;
  if (!pack.run_id.empty() && !runs_.insert(pack.run_id).second) ++repeated_;
  const auto listed = pack.run_id_firm ? by_run_.find(pack.run_id) : by_run_.end();
  if (listed != by_run_.end()) {
    entries_[listed->second].answered = true;
  } else if (!rosters_.empty() && unlisted_++ == 0) {
    first_unlisted_ = pack.path;
  }
}

void RollCall::ForEachMissing(const std::function<void(const PackResult&)>& take) const {
  for (const Entry& entry : entries_) {
    if (entry.answered) continue;
    const std::string& roster = rosters_[entry.roster].path;
    take(
        {.path = roster,
         .error = fmt::format(
             "{}: no trusted pack of {} (run {}); {}", roster, entry.name, entry.run_id,
             entry.shares_run ? "give each attempt a run id of its own" : "find that run's pack")});
  }
}

void RollCall::Describe(Summary& summary) const {
  summary.rosters = rosters_;
  summary.attempts = entries_.size();
  summary.missing = std::ranges::count(entries_, false, &Entry::answered);
  summary.unlisted = unlisted_;
  summary.repeated = repeated_;

  std::vector<std::string> reasons;
  if (!rosters_.empty()) {
    reasons.push_back(fmt::format("found the packs of {} of {}", summary.attempts - summary.missing,
                                  Count(summary.attempts, "attempt")));
  }
  if (!doubt_.empty()) reasons.push_back(doubt_);
  if (unlisted_ > 0) {
    reasons.push_back(
        fmt::format("no roster lists {}{}", first_unlisted_,
                    unlisted_ > 1 ? " or " + Count(unlisted_ - 1, "other pack") : ""));
  }
  if (reasons.empty()) reasons.emplace_back("without a roster, a withheld pack would go unseen");
  summary.completeness_reason = Join(reasons, "; ");
  const bool known = !rosters_.empty() && doubt_.empty() && unlisted_ == 0;
  summary.completeness = summary.missing > 0 ? Completeness::kIncomplete
                         : known             ? Completeness::kComplete
                                             : Completeness::kUnknown;
}

}  // namespace evpack::review
