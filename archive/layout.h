#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "format/ledger_entry.h"

// Where an archive keeps each file, from its top. What lies outside these four folders is not the
// ledger's concern.
namespace evpack::archive {

inline constexpr std::string_view kLedgerFolder = "ledger";
inline constexpr std::string_view kIndexFolder = "index";
inline constexpr std::string_view kObjectFolder = "objects";
inline constexpr std::string_view kCosignatureFolder = "cosignatures";
// The most names in a folder of the ledger.
inline constexpr uint64_t kFanOut = 1000;

// `ledger/000/001/234`.
std::string EntryPath(uint64_t index);
// `index/ab/ID` holds the number of a pack's first entry, `index/ab/ID.1` of its second, and so on.
std::string PointerPath(std::string_view id, size_t version);
// `objects/ab/ID.evpack`, or `objects/ab/ID-SHA256.evpack` while the pack has attachments.
std::string ObjectPath(const format::LedgerEntry& entry);

// The reverse of each: nothing unless the path is exactly what the function above gives.
std::optional<uint64_t> EntryAt(std::string_view path);
// The pack's id.
std::optional<std::string> PointerAt(std::string_view path);
std::optional<std::string> ObjectAt(std::string_view path);

}  // namespace evpack::archive
