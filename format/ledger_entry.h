#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace evpack::format {

// A ledger's origin is this and 32 random hex digits.
inline constexpr std::string_view kLedgerOrigin = "evpack-archive/";

// One leaf of an archive's ledger, as in spec/archive.md.
struct LedgerEntry {
  enum class Kind { kAdd, kRedact };

  Kind kind = Kind::kAdd;
  // As Identity gives them, of the file that the archive holds from this entry on.
  std::string id;
  std::string sha256;
  uint64_t size = 0;
  // By the adder's clock, in nanoseconds, but a whole number of seconds.
  int64_t time = 0;

  // The leaf's data: one line, with its line feed.
  std::string Encode() const;
  // Accepts only what Encode gives. Throws Error.
  static LedgerEntry Decode(std::string_view leaf);

  bool operator==(const LedgerEntry&) const = default;
};

// What a ledger says of one pack that it holds.
struct ArchivedPack {
  // Of its `add` entry.
  uint64_t index = 0;
  int64_t added = 0;
  // The latest time of the `add` before that one and of any entries since, or `added` if none.
  int64_t preceded = 0;
  // Its last entry, which names its file.
  LedgerEntry entry;
  // The ledger's; empty unless it is sound.
  std::string origin;
  // When a quorum of witnesses first cosigned a checkpoint with its `add` entry.
  std::optional<int64_t> witnessed;
};

// "add" or "redact".
std::string_view Name(LedgerEntry::Kind kind);

// Whether it is 64 lower-case hex digits.
bool IsHexDigest(std::string_view text);

}  // namespace evpack::format
