#pragma once

#include <cstdint>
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

// "add" or "redact".
std::string_view Name(LedgerEntry::Kind kind);

// Whether it is 64 lower-case hex digits.
bool IsHexDigest(std::string_view text);

}  // namespace evpack::format
