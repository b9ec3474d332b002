#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "format/ledger_entry.h"

namespace evpack::archive {

struct PackCopy {
  // The id, the hash and the size of what was written.
  format::LedgerEntry entry;
  uint64_t redacted = 0;
  uint64_t unsigned_bytes = 0;
};

// Reads a pack once and gives `write` every byte, signed or not, but a stub for each attachment
// whose name `redacts` accepts. Either function may be empty. Throws Error as ReadPack does.
PackCopy CopyPack(int fd, const std::string& name,
                  const std::function<void(std::string_view)>& write,
                  const std::function<bool(std::string_view)>& redacts = {});

}  // namespace evpack::archive
