#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "format/ledger_entry.h"
#include "format/note.h"
#include "format/proof.h"

namespace evpack::format {

// A pack's receipt lies beside it, under its name and this.
inline constexpr std::string_view kReceiptSuffix = ".tlog-proof";
inline constexpr size_t kMaxReceipt = size_t{256} << 10U;

// A C2SP tlog-proof whose extra data is a ledger's entry, as in spec/receipts.md.
struct Receipt {
  LedgerEntry entry;
  uint64_t index = 0;
  Proof proof;
  Checkpoint checkpoint;
  // The checkpoint's signature lines, without their newlines.
  std::vector<std::string> signatures;

  std::string Encode() const;
  // Checks only the form, and does not mind a BOM, CRLF or blank lines. Throws Error, which starts
  // with `name` and the line.
  static Receipt Decode(std::string_view text, const std::string& name);

  // Whether the proof leads from the entry to the checkpoint's root.
  bool ProofHolds() const;
};

}  // namespace evpack::format
