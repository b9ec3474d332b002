// P1 pack whole and trusted: "The pack's integrity is the worst that applies, and P1 holds only if
// it is `sealed`."
#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "schema/values.h"
#include "verifier/check.h"
#include "verifier/run/assembly.h"

namespace evpack::verifier {
namespace {

bool IsSealed(const Stream& stream) {
  return stream.ending.state == format::Ending::State::kSealed;
}

// 0 with a firm plan, 1 with another, 2 with none, and 3 if it belongs to no run.
int RankAsLead(const Stream* stream) {
  if (stream->header.standalone) return 3;
  int rank = 2;
  for (const Kept& kept : stream->kept) {
    if (kept.As<v1::Plan>() != nullptr) rank = std::min(rank, kept.firm ? 0 : 1);
  }
  return rank;
}

const Stream::Mark* FindMark(const Stream& stream, uint64_t size, const std::string& root) {
  const auto mark = std::ranges::lower_bound(stream.marks, size, {}, &Stream::Mark::size);
  return mark != stream.marks.end() && mark->size == size && mark->root == root ? &*mark : nullptr;
}

class Assembler {
 public:
  Assembler(Evidence& evidence, const Policy& policy) : evidence_(evidence), policy_(policy) {}

  Assembly Run(const Circumstances& circumstances) {
    if (circumstances.inclusion) CheckInclusion(*circumstances.inclusion);
    for (const format::Ending& debris : evidence_.debris) CheckEnding("", debris);
    for (Stream& stream : evidence_.streams) {
      CheckEnding(stream.header.name, stream.ending);
      if (IsTrusted(stream) && !stream.marks.empty()) streams_.push_back(&stream);
      if (stream.ending.state == format::Ending::State::kUnsupported)
        set_aside_.insert(stream.header.Origin());
    }
    DropCopies();
    ChooseRun();
    FollowDeclarations();
    DropUnpinned();
    if (circumstances.checkpoints != nullptr) CompareWith(*circumstances.checkpoints);
    assembly_.streams.assign(streams_.begin(), streams_.end());
    assembly_.outcome = check_.Finish();
    return std::move(assembly_);
  }

 private:
  void Lower(Integrity integrity, const Draft& draft) {
    assembly_.integrity = std::max(assembly_.integrity, integrity);
    check_.Doubt(draft);
  }

  void CheckEnding(const std::string& stream, const format::Ending& ending) {
    const auto lower = [&](Integrity integrity, Code code) {
      Lower(integrity, {code, {stream, ending.offset, ending.problem}});
    };
    switch (ending.state) {
      case format::Ending::State::kSealed:
        return;
      case format::Ending::State::kUnfinished:
        return lower(Integrity::kUnsealed, Code::kStreamUnfinished);
      case format::Ending::State::kDamaged:
        return lower(Integrity::kTampered, Code::kStreamDamaged);
      case format::Ending::State::kUnsupported:
        return lower(Integrity::kUnsealed, Code::kStreamUnsupported);
    }
  }

  // The id covers every signed byte, so a receipt vouches for no stream that was joined later.
  void CheckInclusion(const Inclusion& inclusion) {
    if (inclusion.integrity != Integrity::kSealed)
      return Lower(inclusion.integrity, {inclusion.problem.code, inclusion.problem.arguments});
    const std::string id = evidence_.identity.value().Id();
    if (id != inclusion.pack_id)
      return Lower(Integrity::kTampered, {Code::kReceiptOfAnotherPack, {inclusion.pack_id, id}});
    assembly_.archived = inclusion.position;
  }

  bool IsTrusted(const Stream& stream) {
    const format::PublicKey& signer = stream.header.key;
    const auto distrust = [&](Code code, const Argument& one = {}, const Argument& other = {}) {
      Lower(Integrity::kUntrusted, {code, {stream.header.name, signer.Id(), one, other}});
      set_aside_.insert(stream.header.Origin());
      return false;
    };
    if (stream.key == nullptr)
      return distrust(Code::kKeyUnknown, Join(policy_.key_ids(), ", "), signer.ToString());
    const v1::TrustedKey& key = *stream.key;
    if (key.role() == v1::TrustedKey::ARCHIVE) return distrust(Code::kKeyIsArchive);
    if (key.has_revoked()) {
      const Argument revoked = Argument::Date(Nanos(key.revoked()));
      const auto witnessed = assembly_.archived ? assembly_.archived->witnessed : std::nullopt;
      if (!witnessed) return distrust(Code::kKeyRevoked, revoked);
      if (!format::WitnessedBefore(witnessed, revoked.number))
        return distrust(Code::kKeyRevokedBeforeWitnessed, revoked);
      check_.Assumes({Code::kKeyHadNotLeaked, {signer.Id(), revoked}});
    }
    if (key.has_not_before() && stream.dates.least < Nanos(key.not_before())) {
      return distrust(Code::kKeyNotYetValid, Argument::Date(Nanos(key.not_before())),
                      Argument::Date(stream.dates.least));
    }
    if (key.has_not_after() && stream.dates.most > Nanos(key.not_after())) {
      return distrust(Code::kKeyExpired, Argument::Date(Nanos(key.not_after())),
                      Argument::Date(stream.dates.most));
    }
    return true;
  }

  // Both sides of a fork stay, since a breach in either one was signed.
  void DropCopies() {
    std::ranges::sort(streams_, {}, [](const Stream* stream) {
      return std::tuple(stream->header.Origin(), ~stream->marks.back().size,
                        stream->marks.back().root);
    });
    std::vector<Stream*> distinct;
    for (Stream* stream : streams_) {
      if (!distinct.empty() && distinct.back()->header.Origin() == stream->header.Origin()) {
        const Stream::Mark& last = stream->marks.back();
        if (FindMark(*distinct.back(), last.size, last.root) != nullptr) continue;
        Lower(Integrity::kTampered, {Code::kTwoHistories, {stream->header.name}});
      }
      distinct.push_back(stream);
    }
    streams_ = std::move(distinct);
  }

  void ChooseRun() {
    const auto first = std::ranges::min_element(streams_, {}, RankAsLead);
    const int rank = first == streams_.end() ? 3 : RankAsLead(*first);
    if (rank > 1 && assembly_.integrity == Integrity::kSealed)
      Lower(Integrity::kUnsealed, {Code::kPlanMissing});
    if (rank == 3) return;
    Stream& lead = **first;
    assembly_.run_id = Hex(lead.header.id);
    assembly_.planned_whole = rank == 0 && IsSealed(lead);
    std::erase_if(streams_, [&](const Stream* stream) {
      if (stream->header.standalone || stream->header.id == lead.header.id) return false;
      Lower(Integrity::kTampered,
            {Code::kStreamOfAnotherRun,
             {stream->header.name, Hex(stream->header.id), assembly_.run_id}});
      return true;
    });
    for (Stream* stream : streams_) {
      if (stream == &lead || (rank > 0 && !stream->header.standalone)) stream->planned = UINT64_MAX;
      by_origin_.emplace(stream->header.Origin(), stream);
    }
  }

  // First finds what is planned, which each pass may add to. Then one more checks all that is
  // there.
  void FollowDeclarations() {
    for (bool last = false; !last;) {
      last = !std::exchange(grew_, false);
      for (Stream* stream : streams_) {
        if (stream->header.standalone && !pinned_.contains(stream->header.Origin())) continue;
        for (const Kept& kept : stream->kept) Follow(*stream, kept, last);
      }
    }
  }

  void Follow(Stream& stream, const Kept& kept, bool check) {
    if (const auto* pin = kept.As<v1::Pin>()) FollowPin(stream, kept, *pin, check);
    const auto* plan = kept.As<v1::Plan>();
    if (plan == nullptr) return;
    for (const v1::Pin& pin : plan->pins()) FollowPin(stream, kept, pin, check);
    if (stream.header.standalone) return;
    for (const std::string& name : plan->streams()) {
      format::StreamHeader expected = stream.header;
      expected.name = name;
      Stream* named = Require(expected.Origin(), {Code::kNamedStreamMissing, {name}}, kept, check);
      if (named == nullptr) continue;
      if (!named->header.standalone) {
        Extend(*named, UINT64_MAX, kept);
      } else if (check) {
        Lower(Integrity::kUnsealed, {Code::kNamedStreamMissing, {name}, {kept.at}});
      }
      if (check && named->key->vantage() != v1::VANTAGE_OUTSIDE)
        Lower(Integrity::kUnsealed, {Code::kNamedStreamInside, {name}, {kept.at}});
    }
  }

  void FollowPin(Stream& stream, const Kept& kept, const v1::Pin& pin, bool check) {
    Stream* target =
        Require(pin.origin(), {Code::kPinnedStreamMissing, {pin.origin()}}, kept, check);
    if (target == nullptr) return;
    if (IsPlanned(kept.at)) {
      wanted_.insert(pin.origin());
      if (kept.firm && pinned_.insert(pin.origin()).second) grew_ = true;
    }
    if (const Stream::Mark* mark = FindMark(*target, pin.size(), pin.root())) {
      Extend(*target, mark->records, kept);
      if (check && kept.vouched()) stream.cites.push_back({kept.at.index, target, mark->records});
    } else if (check && (pin.size() <= target->marks.back().size || IsSealed(*target))) {
      Lower(Integrity::kTampered, {Code::kPinMismatch, {target->header.name}, {kept.at}});
    }
  }

  void Extend(Stream& stream, uint64_t records, const Kept& by) {
    if (!by.firm || !IsPlanned(by.at) || records <= stream.planned) return;
    stream.planned = records;
    grew_ = true;
  }

  Stream* Require(const std::string& origin, Draft missing, const Kept& by, bool check) {
    const auto found = by_origin_.find(origin);
    Stream* stream = found == by_origin_.end() ? nullptr : found->second;
    if (by.firm && IsPlanned(by.at) && (stream == nullptr || !IsSealed(*stream)))
      assembly_.planned_whole = false;
    missing.records = {by.at};
    if (check && stream == nullptr && !set_aside_.contains(origin))
      Lower(Integrity::kUnsealed, missing);
    return stream;
  }

  // The pin may be in a tail that was lost, so only a whole run can disown a stream.
  void DropUnpinned() {
    const bool whole = assembly_.integrity == Integrity::kSealed;
    std::erase_if(streams_, [&](const Stream* stream) {
      const std::string origin = stream->header.Origin();
      if (!stream->header.standalone || pinned_.contains(origin)) return false;
      if (whole && !wanted_.contains(origin))
        Lower(Integrity::kTampered, {Code::kStreamAdded, {stream->header.name}});
      return !assembly_.run_id.empty();
    });
  }

  void CompareWith(const KeptCheckpoints& kept) {
    const std::string of_run = "evpack/" + assembly_.run_id + "/";
    for (auto entry = kept.lower_bound(of_run);
         entry != kept.end() && entry->first.starts_with(of_run); ++entry) {
      const auto& [origin, checkpoints] = *entry;
      if (set_aside_.contains(origin)) continue;
      const Stream* stream = by_origin_.contains(origin) ? by_origin_.at(origin) : nullptr;
      const auto lost = std::ranges::find_if(checkpoints, [&](const KeptCheckpoint& one) {
        return stream == nullptr ||
               FindMark(*stream, one.checkpoint.size, one.checkpoint.root) == nullptr;
      });
      if (lost == checkpoints.end()) continue;
      Code how = stream == nullptr ? Code::kKeptStreamRemoved : Code::kKeptStreamRewritten;
      if (stream != nullptr && !IsSealed(*stream) &&
          lost->checkpoint.size > stream->marks.back().size)
        how = Code::kKeptStreamCut;
      Lower(Integrity::kTampered,
            {how, {origin.substr(of_run.size()), Argument::Incidental(lost->line)}});
    }
  }

  Evidence& evidence_;
  const Policy& policy_;
  Check check_{"P1"};
  Assembly assembly_;
  std::vector<Stream*> streams_;
  // Of a fork, the side that is listed first.
  std::map<std::string, Stream*> by_origin_;
  // Streams that are there, and cannot be used for a reason that has been given.
  std::set<std::string> set_aside_;
  // The origins that a planned record pins, and that a firm one of those does.
  std::set<std::string> wanted_;
  std::set<std::string> pinned_;
  bool grew_ = true;
};

}  // namespace

Assembly Assemble(Evidence& evidence, const Policy& policy, const Circumstances& circumstances) {
  return Assembler(evidence, policy).Run(circumstances);
}

}  // namespace evpack::verifier
