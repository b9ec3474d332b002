#include "archive/ledger_check.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "archive/cosignatures.h"
#include "archive/files.h"
#include "archive/kept_checkpoints.h"
#include "archive/layout.h"
#include "archive/ledger.h"
#include "base/text.h"
#include "base/time.h"
#include "evpack/v1/policy.pb.h"
#include "schema/values.h"

namespace evpack::archive {
namespace {

// The files of an archive, by what their names say they are.
struct Listing {
  explicit Listing(std::vector<std::string> files) {
    std::ranges::sort(files);
    for (std::string& path : files) {
      if (const std::optional<uint64_t> index = EntryAt(path)) {
        entries.push_back(*index);
      } else if (CosignedSize(path) > 0) {
        cosignatures.push_back(std::move(path));
      } else {
        (PointerAt(path) ? pointers : ObjectAt(path) ? objects : strays).push_back(std::move(path));
      }
    }
    std::ranges::sort(entries);
  }

  std::vector<uint64_t> entries;
  std::vector<std::string> cosignatures;
  std::vector<std::string> pointers;
  std::vector<std::string> objects;
  std::vector<std::string> strays;
};

class LedgerChecker {
 public:
  LedgerChecker(const std::string& folder, const v1::Policy& policy,
                const std::vector<KeptLedger>& kept)
      : folder_(folder), policy_(policy) {
    for (const v1::TrustedKey& key : policy.keys())
      keys_.emplace(format::PublicKey::Parse(key.key()).bytes, &key);
    for (const KeptLedger& one : kept) kept_.emplace(one.checkpoint.size, &one);
  }

  CheckedLedger Check(const Listing& listing) {
    size_ = listing.entries.empty() ? 0 : listing.entries.back() + 1;
    const Cosignatures cosignatures(folder_, listing.cosignatures, size_, policy_);
    if (const Witnessed* last = cosignatures.Earliest(size_ - 1)) last_witnessed_ = last->at;
    uint64_t next = 0;
    for (const uint64_t listed : listing.entries) {
      // A listing may miss an entry that was added while it was made.
      while (next < listed && Exists(File(EntryPath(next)))) CheckEntry(next++);
      if (next < listed) ReportGap(next, listed - 1);
      CheckEntry(listed);
      next = listed + 1;
    }
    CheckNotRolledBack();
    CheckWitnessed(cosignatures);
    for (const std::string& path : listing.pointers) CheckSparePointer(path);
    for (const std::string& path : listing.objects) CheckObjectName(path);
    for (const std::string& path : listing.strays) ReportStray(path);

    const auto gravest = [](const Problem& problem) { return problem.kind; };
    std::ranges::stable_sort(result_.problems, std::greater(), gravest);
    if (!result_.problems.empty() && result_.problems.front().kind >= Problem::Kind::kUntrusted) {
      result_.checkpoint = {};
      result_.note.clear();
    }
    for (format::ArchivedPack& holding : result_.holdings)
      holding.origin = result_.checkpoint.origin;
    return std::move(result_);
  }

 private:
  struct Tracked {
    size_t holding = 0;
    size_t versions = 0;
  };

  std::string File(const std::string& path) const { return folder_ + "/" + path; }
  void Report(Problem::Kind kind, const std::string& path, std::string message) {
    result_.problems.push_back({kind, File(path), std::move(message)});
  }
  void Tampered(const std::string& path, std::string_view what) {
    Report(Problem::Kind::kTampered, path, fmt::format("{}; {}", what, kRestore));
  }
  // Returns whether `step` threw nothing.
  template <typename Step>
  bool Try(const std::string& path, const Step& step) {
    try {
      step();
      return true;
    } catch (const Damaged& error) {
      Report(Problem::Kind::kTampered, path, error.what());
      return false;
    }
  }

  void ReportGap(uint64_t first, uint64_t last) {
    whole_ = false;
    Tampered(EntryPath(first), first == last
                                   ? fmt::format("entry {} was removed", first)
                                   : fmt::format("entries {} to {} were removed", first, last));
  }

  void CheckEntry(uint64_t index) {
    whole_ &= Try(EntryPath(index), [&] {
      const EntryFile file = ReadEntryFile(folder_, index);
      const format::Checkpoint checkpoint = Open(file, index);
      CheckKey(file, index);
      CheckKept(checkpoint);
      Enter(file.entry, index);
      result_.checkpoint = checkpoint;
      result_.note = file.note;
    });
  }

  format::Checkpoint Open(const EntryFile& file, uint64_t index) {
    try {
      format::Checkpoint checkpoint = file.Open(index);
      // Past a break, the tree is unknown.
      if (!whole_) return checkpoint;
      if (index > 0 && checkpoint.origin != result_.checkpoint.origin)
        Fail("the checkpoint is of another ledger, {}", checkpoint.origin);
      if (frontier_.Grow(file.subtrees.front()) != file.subtrees ||
          frontier_.Root() != checkpoint.root) {
        Fail("the checkpoint is not of this entry and those before it");
      }
      return checkpoint;
    } catch (const Error& error) {
      FailDamaged(File(EntryPath(index)),
                  fmt::format("entry {} was edited: {}", index, error.what()));
    }
  }

  // Why the policy does not trust the entry's key, and the fix; otherwise empty.
  std::string Distrust(const EntryFile& file, bool is_last) const {
    const auto found = keys_.find(file.key.bytes);
    if (found == keys_.end()) {
      return "which the policy lacks; if its owner confirms the key, add it under `keys` with "
             "`role: archive`: " +
             file.key.ToString();
    }
    const v1::TrustedKey& key = *found->second;
    if (key.role() != v1::TrustedKey::ARCHIVE || key.vantage() == v1::VANTAGE_INSIDE)
      return "which the policy does not have as an outside `archive` key; sign a ledger with one";
    const int64_t time = file.entry.time;
    if ((key.has_not_before() && Plus(time, kSecond) <= Nanos(key.not_before())) ||
        (key.has_not_after() && time > Nanos(key.not_after()))) {
      return fmt::format("which was not valid at {}; check its `not_before` and `not_after`",
                         FormatTime(time));
    }
    // A later key's checkpoint covers all that came before it.
    if (!key.has_revoked() || !is_last) return "";
    if (format::WitnessedBefore(last_witnessed_, Nanos(key.revoked()))) return "";
    return fmt::format(
        "which was revoked on {}; hold the ledger against a checkpoint that was kept, and then add "
        "a pack with a new key and --rotate-from",
        FormatTime(Nanos(key.revoked())));
  }

  void CheckKey(const EntryFile& file, uint64_t index) {
    const std::string why = Distrust(file, index + 1 == size_);
    if (why.empty() || !distrusted_.insert(file.key.bytes).second) return;
    Report(Problem::Kind::kUntrusted, EntryPath(index),
           fmt::format("entry {} is signed by {}, {}", index, file.key.Id(), why));
  }

  void CheckKept(const format::Checkpoint& checkpoint) {
    for (auto [kept, end] = kept_.equal_range(checkpoint.size); kept != end; ++kept) {
      if (kept->second->checkpoint != checkpoint) ReportUnlike(*kept->second, checkpoint.origin);
    }
  }

  void ReportUnlike(const KeptLedger& kept, const std::string& origin) {
    std::string what = fmt::format("was rewritten: entries 0 to {} are not those of the checkpoint",
                                   kept.checkpoint.size - 1);
    if (!origin.empty() && origin != kept.checkpoint.origin) {
      what = fmt::format("was replaced: it is {}, and not {} as in the checkpoint", origin,
                         kept.checkpoint.origin);
    } else if (kept.checkpoint.size > size_) {
      what = fmt::format("was rolled back: its size is {}, and was {} in the checkpoint", size_,
                         kept.checkpoint.size);
    }
    Tampered(std::string(kLedgerFolder), fmt::format("the ledger {} kept at {}", what, kept.place));
  }

  void CheckNotRolledBack() {
    for (auto kept = kept_.upper_bound(size_); kept != kept_.end(); ++kept)
      ReportUnlike(*kept->second, result_.checkpoint.origin);
  }

  void CheckWitnessed(const Cosignatures& cosignatures) {
    for (const auto& [path, message] : cosignatures.damage())
      Report(Problem::Kind::kTampered, path, message);
    size_t awaiting = 0;
    for (format::ArchivedPack& holding : result_.holdings) {
      const Witnessed* by = cosignatures.Earliest(holding.index);
      if (by != nullptr) holding.witnessed = by->at;
      if (by == nullptr) ++awaiting;
    }
    if (awaiting == 0 || policy_.witness_quorum() == 0) return;
    // Adders may be at work, so the last entries of an honest ledger can await their witnesses.
    const bool none = awaiting == result_.holdings.size();
    Report(
        none ? Problem::Kind::kUntrusted : Problem::Kind::kWarning, std::string(kCosignatureFolder),
        fmt::format("no checkpoint{} is cosigned by the quorum of {}; run `evpack archive witness`",
                    none ? "" : " with the last " + Count(awaiting, "pack"),
                    policy_.witness_quorum()));
  }

  void Enter(const format::LedgerEntry& entry, uint64_t index) {
    const auto [found, is_new] = tracked_.emplace(entry.id, Tracked{result_.holdings.size()});
    Tracked& place = found->second;
    if (is_new) {
      result_.holdings.push_back({index, entry.time, latest_.value_or(entry.time), entry});
    } else {
      superseded_.insert(ObjectPath(result_.holdings[place.holding].entry));
      result_.holdings[place.holding].entry = entry;
    }
    // Nothing judges a redaction's date, so it must not turn the clock back.
    latest_ = is_new ? entry.time : std::max(entry.time, latest_.value_or(entry.time));
    const std::string pointer = PointerPath(entry.id, place.versions++);
    pointers_.insert(pointer);
    if (!whole_) return;
    if (is_new != (entry.kind == format::LedgerEntry::Kind::kAdd)) {
      Tampered(EntryPath(index),
               fmt::format("entry {} {}", index,
                           is_new ? "redacts a pack that was never added" : "adds a pack again"));
    }
    Try(pointer, [&] { CheckPointer(pointer, index); });
  }

  void CheckPointer(const std::string& path, uint64_t index) {
    const std::optional<uint64_t> target = ReadPointer(File(path));
    if (target == index) return;
    if (target) return Tampered(path, fmt::format("was edited: it must point to entry {}", index));
    if (index + 1 < size_)
      return Tampered(path, fmt::format("the pointer to entry {} was deleted", index));
    Report(Problem::Kind::kWarning, path,
           "is missing, as after an interrupted add; the next add writes it");
  }

  // A pointer is written after its entry, so it outlives one that is removed.
  void CheckSparePointer(const std::string& path) {
    if (pointers_.contains(path)) return;
    Try(path, [&] {
      const uint64_t target = ReadPointer(File(path)).value_or(0);
      if (target >= size_) {
        Tampered(path, fmt::format("the ledger was rolled back: entry {} of this pack was removed",
                                   target));
      } else if (whole_) {
        Tampered(path, fmt::format("points to entry {}, which is not this pack's", target));
      }
    });
  }

  void CheckObjectName(const std::string& path) {
    const auto place = tracked_.find(ObjectAt(path).value_or(""));
    if (place != tracked_.end() &&
        ObjectPath(result_.holdings[place->second.holding].entry) == path)
      return;
    Report(Problem::Kind::kWarning, path,
           superseded_.contains(path)
               ? "still holds attachments that were redacted; run `evpack archive redact` again"
               : "is in no entry, as after an interrupted add, and was not judged; add it again");
  }

  void ReportStray(const std::string& path) {
    // File managers and interrupted copies leave hidden files.
    const bool hidden = path.find("/.") != std::string::npos;
    Report(hidden ? Problem::Kind::kWarning : Problem::Kind::kError, path,
           "is no file of an archive; move it out");
  }

  const std::string& folder_;
  const v1::Policy& policy_;
  std::unordered_map<std::string, const v1::TrustedKey*> keys_;
  std::multimap<uint64_t, const KeptLedger*> kept_;
  CheckedLedger result_;
  uint64_t size_ = 0;
  // No entry so far is missing or edited.
  bool whole_ = true;
  Frontier frontier_;
  std::optional<int64_t> latest_;
  // Of the last checkpoint.
  std::optional<int64_t> last_witnessed_;
  std::set<std::string> distrusted_;
  std::unordered_map<std::string, Tracked> tracked_;
  std::unordered_set<std::string> pointers_;
  std::unordered_set<std::string> superseded_;
};

}  // namespace

std::vector<std::string> ListFiles(const std::string& folder) {
  std::vector<std::string> files;
  // The ledger goes last, so that it has the entry of each cosignature and pointer listed.
  for (const auto top : {kCosignatureFolder, kIndexFolder, kObjectFolder, kLedgerFolder})
    std::ranges::move(FilesBelow(folder, top), std::back_inserter(files));
  return files;
}

CheckedLedger CheckLedger(const std::string& folder, const std::vector<std::string>& files,
                          const v1::Policy& policy, const std::vector<std::string>& kept) {
  const std::vector<KeptLedger> checkpoints = ReadKeptLedgers(kept, policy);
  const Listing listing(files);
  if (listing.entries.empty() && listing.pointers.empty() && checkpoints.empty())
    FailNoArchive(folder);
  return LedgerChecker(folder, policy, checkpoints).Check(listing);
}

}  // namespace evpack::archive
