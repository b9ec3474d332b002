#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "base/time.h"
#include "schema/values.h"
#include "verifier/claims/check.h"
#include "verifier/run/assembly.h"

namespace evpack::verifier {
namespace {

constexpr const char* kGetOriginal = "get the pack again from where it was recorded";

template <typename Body>
const Body* As(const Kept& kept) {
  const bool same = kept.body->GetDescriptor() == Body::descriptor();
  return same ? static_cast<const Body*>(kept.body.get()) : nullptr;
}

bool HasPlan(const Stream* stream) {
  return !stream->header.standalone &&
         std::ranges::any_of(stream->kept, [](const Kept& kept) { return As<v1::Plan>(kept); });
}

const Stream::Mark* FindMark(const Stream& stream, uint64_t size, const std::string& root) {
  const auto mark = std::ranges::lower_bound(stream.marks, size, {}, &Stream::Mark::size);
  return mark != stream.marks.end() && mark->size == size && mark->root == root ? &*mark : nullptr;
}

class Assembler {
 public:
  Assembler(Evidence& evidence, const Policy& policy) : evidence_(evidence), policy_(policy) {}

  Assembly Run(const KeptCheckpoints& kept, const std::optional<Listing>& listing) {
    if (listing) CheckListing(*listing);
    for (const format::Ending& debris : evidence_.debris) CheckEnding("the pack", debris);
    for (Stream& stream : evidence_.streams) {
      CheckEnding("stream " + stream.header.name, stream.ending);
      if (IsTrusted(stream) && !stream.marks.empty()) streams_.push_back(&stream);
      if (stream.ending.state == format::Ending::State::kUnsupported) {
        set_aside_.insert(stream.header.Origin());
      }
    }
    DropCopies();
    ChooseRun();
    for (Stream* stream : streams_) {
      if (!stream->header.standalone) FollowDeclarations(*stream);
    }
    DropUnpinned();
    CompareWith(kept);
    assembly_.streams.assign(streams_.begin(), streams_.end());
    assembly_.outcome = check_.Finish();
    return std::move(assembly_);
  }

 private:
  void Lower(Integrity integrity, const Draft& draft) {
    assembly_.integrity = std::max(assembly_.integrity, integrity);
    check_.Doubt(draft);
  }

  void CheckEnding(const std::string& what, const format::Ending& ending) {
    const auto say = [&](std::string_view state) {
      return fmt::format("{} is {} at byte {}: {}", what, state, ending.offset, ending.problem);
    };
    switch (ending.state) {
      case format::Ending::State::kSealed:
        return;
      case format::Ending::State::kUnfinished:
        return Lower(Integrity::kUnsealed,
                     {say("unfinished"),
                      "if the recorder died, record the run again; if the file "
                      "was cut short, copy it again"});
      case format::Ending::State::kDamaged:
        return Lower(Integrity::kTampered, {say("damaged"), kGetOriginal});
      case format::Ending::State::kUnsupported:
        return Lower(Integrity::kUnsealed, {say("unreadable"), "upgrade packverify"});
    }
  }

  // The id covers every signed byte, so a listing vouches for no stream that was joined later.
  void CheckListing(const Listing& listing) {
    if (listing.integrity != Integrity::kSealed) {
      return Lower(listing.integrity, {listing.problem, listing.fix});
    }
    const std::string id = evidence_.identity.value().Id();
    if (id != listing.pack_id) {
      return Lower(
          Integrity::kTampered,
          {fmt::format("the receipt is for the pack {}, not for this one, {}", listing.pack_id, id),
           "give this pack's own receipt, or get the receipt's pack from the archive"});
    }
    assembly_.archived = listing.place;
  }

  bool IsTrusted(const Stream& stream) {
    const std::string signer =
        fmt::format("stream {} is signed by {}", stream.header.name, stream.header.key.Id());
    const auto distrust = [&](const std::string& why, const std::string& fix) {
      Lower(Integrity::kUntrusted, {signer + ", " + why, fix});
      set_aside_.insert(stream.header.Origin());
      return false;
    };
    if (stream.key == nullptr) {
      const std::string has = Join(policy_.key_ids(), ", ");
      return distrust("which the policy lacks (it has " + (has.empty() ? "no keys" : has) + ")",
                      "use the policy of this run's team; or, if its owner confirms the key, add "
                      "it under `keys`: " +
                          stream.header.key.ToString());
    }
    const v1::TrustedKey& key = *stream.key;
    const std::string again = "record the run again with a current key";
    if (key.role() == v1::TrustedKey::ARCHIVE) {
      return distrust("whose role `archive` signs ledgers and no stream",
                      "record the run again with the harness's key");
    }
    if (key.has_revoked()) {
      const std::string revoked = FormatTime(Nanos(key.revoked()));
      const auto witnessed = assembly_.archived ? assembly_.archived->witnessed : std::nullopt;
      if (!witnessed) {
        return distrust("which was revoked on " + revoked,
                        again + ", or give a receipt that witnesses cosigned before then");
      }
      if (!format::WitnessedBefore(witnessed, Nanos(key.revoked()))) {
        return distrust(
            "which was revoked on " + revoked + ", and the pack was not witnessed before then",
            again);
      }
      check_.Assumes(fmt::format("{} had not leaked before it was revoked on {}",
                                 stream.header.key.Id(), revoked));
    }
    if (key.has_not_before() && stream.dates.least < Nanos(key.not_before())) {
      return distrust(
          fmt::format("which is valid from {}, and has a record of {}",
                      FormatTime(Nanos(key.not_before())), FormatTime(stream.dates.least)),
          again);
    }
    if (key.has_not_after() && stream.dates.most > Nanos(key.not_after())) {
      return distrust(
          fmt::format("which is valid until {}, and has a record of {}",
                      FormatTime(Nanos(key.not_after())), FormatTime(stream.dates.most)),
          again);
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
        Lower(Integrity::kTampered,
              {fmt::format("stream {} has two different signed histories", stream->header.name),
               "find out who used its key to write the second one"});
      }
      distinct.push_back(stream);
    }
    streams_ = std::move(distinct);
  }

  void ChooseRun() {
    auto lead = std::ranges::find_if(streams_, HasPlan);
    lead_is_sealed_ =
        lead != streams_.end() && (*lead)->ending.state == format::Ending::State::kSealed;
    if (lead == streams_.end()) {
      if (assembly_.integrity == Integrity::kSealed) {
        Lower(Integrity::kUnsealed,
              {"no stream holds a run's plan", "join the harness's stream to the pack"});
      }
      lead =
          std::ranges::find(streams_, false, [](const Stream* s) { return s->header.standalone; });
    }
    if (lead == streams_.end()) return;
    const std::string id = (*lead)->header.id;
    assembly_.run_id = Hex(id);
    std::erase_if(streams_, [&](const Stream* stream) {
      if (stream->header.standalone || stream->header.id == id) return false;
      Lower(Integrity::kTampered,
            {fmt::format("stream {} belongs to run {}, not to run {}", stream->header.name,
                         Hex(stream->header.id), assembly_.run_id),
             "keep each run in a pack of its own"});
      return true;
    });
  }

  void FollowDeclarations(Stream& stream) {
    for (const Kept& kept : stream.kept) {
      if (const auto* pin = As<v1::Pin>(kept)) FollowPin(stream, kept, *pin);
      const auto* plan = As<v1::Plan>(kept);
      if (plan == nullptr) continue;
      for (const v1::Pin& pin : plan->pins()) FollowPin(stream, kept, pin);
      for (const std::string& name : plan->streams()) {
        format::StreamHeader expected = stream.header;
        expected.name = name;
        const Stream* planned = Require(expected.Origin(), "the planned stream " + name, kept);
        if (planned == nullptr || planned->key->vantage() == v1::VANTAGE_OUTSIDE) continue;
        Lower(Integrity::kUnsealed,
              {"the planned stream " + name +
                   " is signed by an inside key, so the agent could have swapped it",
               "join the stream that its observer signed; leave inside streams out of the plan",
               {kept.at}});
      }
    }
  }

  const Stream* FindStream(const std::string& origin) const {
    const auto found =
        std::ranges::find(streams_, origin, [](const Stream* s) { return s->header.Origin(); });
    return found == streams_.end() ? nullptr : *found;
  }

  const Stream* Require(const std::string& origin, const std::string& what, const Kept& asked_by) {
    if (const Stream* stream = FindStream(origin)) return stream;
    if (!set_aside_.contains(origin)) {
      Lower(Integrity::kUnsealed,
            {what + " is missing", "add it with `evpack join`", {asked_by.at}});
    }
    return nullptr;
  }

  void FollowPin(Stream& stream, const Kept& kept, const v1::Pin& pin) {
    const Stream* target = Require(pin.origin(), "the pinned stream " + pin.origin(), kept);
    if (target == nullptr) return;
    pinned_[pin.origin()] |= kept.firm;
    if (const Stream::Mark* mark = FindMark(*target, pin.size(), pin.root())) {
      if (kept.firm) stream.cites.push_back({kept.at.index, target, mark->records});
    } else if (pin.size() <= target->marks.back().size ||
               target->ending.state == format::Ending::State::kSealed) {
      Lower(Integrity::kTampered,
            {fmt::format("stream {} is not the one that was pinned", target->header.name),
             kGetOriginal,
             {kept.at}});
    }
  }

  // The pin may be in a tail that was lost, so only a whole run can disown a stream.
  void DropUnpinned() {
    const bool whole = lead_is_sealed_ && assembly_.integrity == Integrity::kSealed;
    std::erase_if(streams_, [&](const Stream* stream) {
      if (!stream->header.standalone) return false;
      const auto pinned = pinned_.find(stream->header.Origin());
      if (pinned != pinned_.end()) return !pinned->second;
      if (whole) {
        Lower(Integrity::kTampered,
              {fmt::format("stream {} was added to the pack: the run does not pin it",
                           stream->header.name),
               "take it out; a drill or a fence test counts only if the run pinned it"});
      }
      return !assembly_.run_id.empty();
    });
  }

  void CompareWith(const KeptCheckpoints& kept) {
    const std::string of_run = "evpack/" + assembly_.run_id + "/";
    for (auto entry = kept.lower_bound(of_run);
         entry != kept.end() && entry->first.starts_with(of_run); ++entry) {
      const auto& [origin, checkpoints] = *entry;
      if (set_aside_.contains(origin)) continue;
      const Stream* stream = FindStream(origin);
      const auto lost = std::ranges::find_if(checkpoints, [&](const KeptCheckpoint& one) {
        return stream == nullptr ||
               FindMark(*stream, one.checkpoint.size, one.checkpoint.root) == nullptr;
      });
      if (lost == checkpoints.end()) continue;
      const char* how = stream == nullptr ? "removed" : "rewritten";
      if (stream != nullptr && stream->ending.state != format::Ending::State::kSealed &&
          lost->checkpoint.size > stream->marks.back().size) {
        how = "cut";
      }
      Lower(Integrity::kTampered,
            {fmt::format("stream {} was {}: the pack lacks the checkpoint kept at {}",
                         origin.substr(of_run.size()), how, lost->place),
             kGetOriginal});
    }
  }

  Evidence& evidence_;
  const Policy& policy_;
  Check check_{"P1", "pack whole and trusted"};
  Assembly assembly_;
  std::vector<Stream*> streams_;
  // Streams that are there, and cannot be used for a reason that has been given.
  std::set<std::string> set_aside_;
  // By origin: whether a firm record pins it.
  std::map<std::string, bool> pinned_;
  bool lead_is_sealed_ = false;
};

}  // namespace

Assembly Assemble(Evidence& evidence, const Policy& policy, const KeptCheckpoints& kept,
                  const std::optional<Listing>& listing) {
  return Assembler(evidence, policy).Run(kept, listing);
}

}  // namespace evpack::verifier
