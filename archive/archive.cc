#include "archive/archive.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <tuple>

#include "archive/files.h"
#include "archive/layout.h"
#include "archive/pack_copy.h"
#include "base/text.h"
#include "base/time.h"
#include "format/reader.h"
#include "format/rewrite.h"

namespace evpack::archive {
namespace {

using format::DraftFile;
using format::LedgerEntry;

// A pack's file, open at its start.
struct Held {
  Stored stored;
  std::string file;
  Fd fd;
};

// Leaves the file at its start.
void CheckObject(int fd, const std::string& file, const LedgerEntry& entry) {
  format::Hasher hasher;
  std::string buffer(size_t{64} << 10U, '\0');
  while (const size_t got = ReadSome(fd, buffer.data(), buffer.size(), file))
    hasher.Add({buffer.data(), got});
  if (Hex(format::View(hasher.Sum())) != entry.sha256)
    FailDamaged(file, "was edited or swapped: its SHA-256 is not " + entry.sha256);
  if (lseek(fd, 0, SEEK_SET) != 0) FailErrno("{}: cannot read", file);
}

void CheckCopy(const PackCopy& copy, const Held& held) {
  if (copy.entry.id != held.stored.entry.id) FailDamaged(held.file, "is a pack with another id");
}

// The file may go under a redaction, and then there is a newer entry.
Held OpenPack(const std::string& folder, const std::string& id) {
  for (std::optional<uint64_t> missed;;) {
    const Ledger ledger = Ledger::Open(folder);
    const std::vector<uint64_t> indexes = ledger.Find(id);
    if (indexes.empty()) Fail("{}: holds no pack {}; see `evpack archive list`", folder, id);
    Held held{{indexes.back(), ledger.Signed(indexes.back() + 1).entry}};
    held.file = folder + "/" + ObjectPath(held.stored.entry);
    held.fd = OpenIfThere(held.file);
    if (held.fd) {
      CheckObject(held.fd.get(), held.file, held.stored.entry);
      return held;
    }
    if (missed == indexes.back())
      FailDamaged(held.file, fmt::format("the pack of entry {} was deleted", indexes.back()));
    missed = indexes.back();
  }
}

void Store(DraftFile& draft, const std::string& folder, const LedgerEntry& entry) {
  if (PublishOnce(draft, folder, ObjectPath(entry))) return;
  const std::string file = folder + "/" + ObjectPath(entry);
  if (const Fd there = OpenIfThere(file)) CheckObject(there.get(), file, entry);
}

// What changes when a regular file is written to.
auto Stamp(int fd) {
  struct stat status {};
  if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode)) status = {};
  return std::tuple(status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

// The draft and the folder are made only once the input is seen to be a pack.
LedgerEntry TakeIn(const std::string& path, const std::string& folder,
                   std::optional<DraftFile>& draft) {
  bool writing = false;
  const auto write = [&](std::string_view bytes) {
    writing = true;
    if (!draft) {
      MakeFolders(folder);
      draft.emplace(folder, DraftFile::Mode::kUnnamed);
    }
    draft->Write(bytes);
    writing = false;
  };
  try {
    const Fd opened = path == "-" ? Fd() : OpenToRead(path);
    const int fd = opened ? opened.get() : STDIN_FILENO;
    const auto before = Stamp(fd);
    PackCopy copy = CopyPack(fd, format::PackName(path), write);
    if (Stamp(fd) != before)
      Fail("{}: changed while it was read; add it once its run has ended", format::PackName(path));
    return std::move(copy.entry);
  } catch (const Error& error) {
    if (writing) throw;
    throw BadPack(error.what());
  }
}

PackCopy WriteRedacted(const Held& held, const std::vector<std::string>& names, DraftFile& draft) {
  std::set<std::string> unmatched(names.begin(), names.end());
  const auto redacts = [&](std::string_view name) {
    const auto means = [&](const std::string& wanted) { return format::IsNamed(name, wanted); };
    std::erase_if(unmatched, means);
    return names.empty() || std::ranges::any_of(names, means);
  };
  PackCopy copy = CopyPack(
      held.fd.get(), held.file, [&](std::string_view bytes) { draft.Write(bytes); }, redacts);
  CheckCopy(copy, held);
  if (!unmatched.empty()) {
    Fail("{}: no attachment is named '{}'; `evpack cat` lists them", held.file, *unmatched.begin());
  }
  // Past damage, where a reader finds the next stream depends on the bytes before it.
  if (CopyPack(draft.Rewind(), held.file, {}).entry.id != copy.entry.id)
    Fail("{}: is too damaged to be redacted without changing its id", held.file);
  copy.entry.kind = LedgerEntry::Kind::kRedact;
  return copy;
}

}  // namespace

Keeper::Keeper(std::string folder, const format::Signer& signer,
               std::optional<format::PublicKey> predecessor)
    : signer_(signer), predecessor_(std::move(predecessor)), ledger_(std::move(folder)) {}

void Keeper::Refresh() { ledger_ = Ledger(ledger_.folder()); }

void Keeper::CheckSigner() const {
  if (ledger_.size() == 0) return;
  const format::PublicKey& last = ledger_.head().key;
  if (last.bytes == signer_.public_key().bytes) return;
  if (predecessor_ && last.bytes == predecessor_->bytes) return;
  throw Damaged(fmt::format(
      "{}/{}: the ledger is signed by {}, not by {}; give that key, or to replace it, audit the "
      "archive and give --rotate-from its public key",
      ledger_.folder(), EntryPath(ledger_.size() - 1), last.Id(), signer_.public_key().Id()));
}

std::optional<Stored> Keeper::TryAppend(LedgerEntry entry) {
  entry.time = WallNow() / kSecond * kSecond;
  if (ledger_.Append(entry, signer_)) return Stored{ledger_.size() - 1, std::move(entry), true};
  Refresh();
  return std::nullopt;
}

void Keeper::Sweep(const std::string& id) {
  Refresh();
  ledger_.Settle();
  std::set<std::string> superseded;
  LedgerEntry last;
  // What is removed goes by signed entries alone.
  for (const uint64_t index : ledger_.Find(id)) {
    last = ledger_.Signed(index + 1).entry;
    superseded.insert(ObjectPath(last));
  }
  const std::string kept = ObjectPath(last);
  superseded.erase(kept);
  if (last.sha256 == id) {
    // No entry can follow, so a copy that an interrupted command stored may go too.
    const std::string beside = std::filesystem::path(kept).parent_path().string() + "/";
    for (const std::string& name : NamesIn(ledger_.folder() + "/" + beside)) {
      if (name.starts_with(id + "-")) superseded.insert(beside + name);
    }
  }
  if (!Exists(ledger_.folder() + "/" + kept)) return;
  for (const std::string& path : superseded) {
    const std::string file = ledger_.folder() + "/" + path;
    if (Exists(file) && unlink(file.c_str()) != 0 && errno != ENOENT)
      FailErrno("{}: holds redacted attachments, and cannot be removed", file);
  }
  SyncPath(ledger_.folder(), kept);
}

Stored Keeper::Add(const std::string& path) {
  const std::string folder = ledger_.folder();
  CheckSigner();
  std::optional<DraftFile> draft;
  const LedgerEntry entry = TakeIn(path, folder, draft);
  // A file without a pointer is an interrupted add's, or has lost it. A second entry for the same
  // pack would spoil the ledger for good.
  const auto is_stored = [&](const std::string& sha256) {
    LedgerEntry version = entry;
    version.sha256 = sha256;
    return Exists(folder + "/" + ObjectPath(version));
  };
  if ((is_stored(entry.sha256) || is_stored(entry.id)) && ledger_.Find(entry.id).empty())
    ledger_.Repoint(entry.id);
  for (bool stored = false;; CheckSigner()) {
    const std::vector<uint64_t> indexes = ledger_.Find(entry.id);
    const bool wanted = indexes.empty() || ledger_.Entry(indexes.back()).sha256 == entry.sha256;
    if (wanted && !std::exchange(stored, true)) Store(*draft, folder, entry);
    if (!indexes.empty()) break;
    if (std::optional<Stored> added = TryAppend(entry)) return *added;
  }
  // A redaction may have come between the look at the ledger and the storing.
  Sweep(entry.id);
  Stored held = OpenPack(folder, entry.id).stored;
  held.differs = held.entry.sha256 != entry.sha256;
  return held;
}

Redaction Keeper::Redact(const std::string& id, const std::vector<std::string>& names) {
  const std::string folder = ledger_.folder();
  while (true) {
    const Held held = OpenPack(folder, id);
    Refresh();
    CheckSigner();
    Sweep(id);
    DraftFile draft(folder, DraftFile::Mode::kUnnamed);
    const PackCopy copy = WriteRedacted(held, names, draft);
    if (copy.redacted == 0) return {held.stored, 0, copy.unsigned_bytes};
    Store(draft, folder, copy.entry);
    while (ledger_.Find(id).back() == held.stored.index) {
      CheckSigner();
      if (const std::optional<Stored> added = TryAppend(copy.entry)) {
        Sweep(id);
        return {*added, copy.redacted, copy.unsigned_bytes};
      }
    }
  }
}

Stored Get(const std::string& folder, const std::string& id, const std::string& output) {
  const Held held = OpenPack(folder, id);
  DraftFile draft(output, DraftFile::Mode::kCreate);
  const PackCopy copy =
      CopyPack(held.fd.get(), held.file, [&](std::string_view bytes) { draft.Write(bytes); });
  CheckCopy(copy, held);
  if (copy.entry.sha256 != held.stored.entry.sha256)
    FailDamaged(held.file, "changed as it was read");
  draft.Publish();
  return held.stored;
}

}  // namespace evpack::archive
