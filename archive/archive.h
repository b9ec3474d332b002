#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "archive/ledger.h"
#include "format/keys.h"
#include "format/ledger_entry.h"

// Puts packs into an archive and takes them out. Any number of processes may do so at once, and may
// die at any moment. Everything here throws Damaged or Error.
namespace evpack::archive {

// The pack is at fault, and not the archive, so other packs can still be added.
class BadPack : public Error {
 public:
  using Error::Error;
};

// The pack's last entry, which is durable, as is its file.
struct Stored {
  uint64_t index = 0;
  format::LedgerEntry entry;
  // This call made the entry.
  bool is_new = false;
  // It has other attachments than the file that was to be added.
  bool differs = false;
};

struct Redaction {
  Stored stored;
  uint64_t attachments = 0;
  // Bytes that no signature covers. They are part of the pack's id, so they stay, whatever they
  // are.
  uint64_t unsigned_bytes = 0;
};

class Keeper {
 public:
  // It extends a ledger only if its last entry is signed by `signer`, which must outlive this, or
  // by `predecessor`. Otherwise whoever can write to the folder could have a history endorsed.
  Keeper(std::string folder, const format::Signer& signer,
         std::optional<format::PublicKey> predecessor = {});

  // Creates the archive if need be. `path` may be `-`. A pack whose id is there already makes no
  // entry, and its file is put back if it was lost.
  Stored Add(const std::string& path);
  // Swaps the attachments in `names`, or all if there are none, for stubs. Without any to swap, it
  // only removes what an interrupted redaction left.
  Redaction Redact(const std::string& id, const std::vector<std::string>& names);

 private:
  // Opens the ledger as it is now.
  void Refresh();
  void CheckSigner() const;
  // Dates the entry. Returns nothing if another process was first; the ledger is then fresh.
  std::optional<Stored> TryAppend(format::LedgerEntry entry);
  // Removes the pack's files that a redaction has superseded.
  void Sweep(const std::string& id);

  const format::Signer& signer_;
  std::optional<format::PublicKey> predecessor_;
  Ledger ledger_;
};

// Writes the pack to the new file `output`, once it is seen to be that of its entry and its id.
Stored Get(const std::string& folder, const std::string& id, const std::string& output);

}  // namespace evpack::archive
