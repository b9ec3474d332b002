#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "format/keys.h"
#include "format/ledger_entry.h"
#include "format/note.h"
#include "format/sha256.h"

namespace evpack::archive {

// The archive's files are not what its adders left. Commands exit with 4 on it.
class Damaged : public Error {
 public:
  using Error::Error;
};

inline constexpr std::string_view kRestore = "restore it from a copy of the archive";

// Throws Damaged, as "FILE: WHAT; FIX".
[[noreturn]] void FailDamaged(std::string_view file, std::string_view what);
// Throws Error.
[[noreturn]] void FailNoArchive(std::string_view folder);

// The right edge of a ledger's tree, which is all that it takes to extend it.
struct Frontier {
  uint64_t size = 0;
  // The roots of the complete subtrees, largest first.
  std::vector<format::Digest> peaks;

  // Returns what the leaf's EntryFile has as `subtrees`.
  std::vector<format::Digest> Grow(const format::Digest& leaf);
  // Needs a size above 0.
  std::string Root() const;
};

// The file of one entry.
struct EntryFile {
  format::LedgerEntry entry;
  // The roots of the complete subtrees that end with this leaf: of 1 leaf, of 2, of 4 and so on.
  std::vector<format::Digest> subtrees;
  // Whose signature the note has. Only a policy can say whether to trust it.
  format::PublicKey key;
  // The signed checkpoint of the ledger up to and including this entry.
  std::string note;

  std::string Encode() const;
  // Accepts only what Encode gives. Throws Error.
  static EntryFile Decode(std::string_view text);
  // Throws Error unless `key` signed the note, as a ledger's checkpoint after entry `index`.
  format::Checkpoint Open(uint64_t index) const;
};

// Reads and parses one entry of the archive in `folder`, and checks nothing else. Throws Damaged if
// it is missing or malformed.
EntryFile ReadEntryFile(const std::string& folder, uint64_t index);

std::string PointerText(uint64_t index);
// Nothing if there is no such file. Throws Damaged.
std::optional<uint64_t> ReadPointer(const std::string& file);

// An archive's ledger as it stood when it was opened. Each call reads O(log n) files, so only the
// audit sees all damage. Everything here throws Damaged, or Error if a file cannot be read.
class Ledger {
 public:
  // Checks the last entry as Signed does. A folder without entries, or none, has size 0.
  explicit Ledger(std::string folder);
  // The same, but throws Error if the size is 0.
  static Ledger Open(const std::string& folder);

  const std::string& folder() const { return folder_; }
  uint64_t size() const { return frontier_.size; }
  // These three need a size above 0.
  const std::string& origin() const { return checkpoint_.origin; }
  const format::Checkpoint& checkpoint() const { return checkpoint_; }
  const EntryFile& head() const { return head_; }

  // `index` is below size().
  format::LedgerEntry Entry(uint64_t index) const;
  // The entries of a pack, oldest first: its `add`, then each `redact`. Empty if there are none.
  std::vector<uint64_t> Find(std::string_view id) const;
  // The file whose note is the checkpoint at `size`, from 1 to size(). Its signature verifies under
  // its own key, and its root is that of the stored subtrees.
  EntryFile Signed(uint64_t size) const;
  // The root of the 2^level leaves from leaf `index << level` on, which are all below size().
  format::Digest Subtree(unsigned level, uint64_t index) const;

  // Makes `entry` the next one, durably; or returns false if another process was first, and then
  // the ledger must be opened again. `signer` signs the new checkpoint.
  bool Append(const format::LedgerEntry& entry, const format::Signer& signer);
  // Makes the last entry and its pointer durable, which whoever added it may not have lived to do.
  void Settle();
  // Writes those of a pack's pointers that were lost. It reads every entry.
  void Repoint(std::string_view id) const;

 private:
  Frontier FrontierAt(uint64_t size) const;
  // Grows the frontier by the entry, and holds the entry's checkpoint against it.
  format::Checkpoint Verify(const EntryFile& file, Frontier& frontier) const;
  // What the pack's pointers say, less those of entries added since the ledger was opened.
  std::vector<uint64_t> Pointers(std::string_view id) const;
  std::string HeadPointer() const;

  std::string folder_;
  EntryFile head_;
  format::Checkpoint checkpoint_;
  Frontier frontier_;
  bool settled_ = false;
};

}  // namespace evpack::archive
