#include "format/ledger_entry.h"

#include <charconv>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"

namespace evpack::format {

std::string LedgerEntry::Encode() const {
  return fmt::format("evpack-entry/1 {} {} {} {} {}\n", Name(kind), id, sha256, size,
                     FormatTime(time));
}

LedgerEntry LedgerEntry::Decode(std::string_view leaf) {
  const std::vector<std::string_view> words = Split(Trim(leaf), ' ');
  if (words.size() != 6) Fail("the entry is not a line of six words");
  LedgerEntry entry{.kind = words[1] == Name(Kind::kRedact) ? Kind::kRedact : Kind::kAdd,
                    .id = std::string(words[2]),
                    .sha256 = std::string(words[3]),
                    .time = ParseTime(words[5]).value_or(0)};
  std::from_chars(words[4].data(), words[4].data() + words[4].size(), entry.size);
  if (!IsHexDigest(entry.id) || !IsHexDigest(entry.sha256) || entry.Encode() != leaf) {
    Fail("the entry is not a strictly encoded line of evpack-entry/1");
  }
  return entry;
}

std::string_view Name(LedgerEntry::Kind kind) {
  return kind == LedgerEntry::Kind::kAdd ? "add" : "redact";
}

bool IsHexDigest(std::string_view text) {
  return text.size() == 64 && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace evpack::format
