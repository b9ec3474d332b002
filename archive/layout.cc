#include "archive/layout.h"

#include <fmt/core.h>

#include <charconv>
#include <vector>

#include "base/text.h"

namespace evpack::archive {
namespace {

constexpr size_t kIdLength = 64;

// 0 if it is none; callers spell the path again, and compare.
uint64_t LeadingNumber(std::string_view text) {
  uint64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

std::string_view LastName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

// What follows a pack's id and one more character.
std::string_view AfterId(std::string_view name) {
  return name.size() > kIdLength ? name.substr(kIdLength + 1) : "";
}

}  // namespace

std::string EntryPath(uint64_t index) {
  return fmt::format("{}/{:03}/{:03}/{:03}", kLedgerFolder, index / kFanOut / kFanOut,
                     index / kFanOut % kFanOut, index % kFanOut);
}

std::string PointerPath(std::string_view id, size_t version) {
  return fmt::format("{}/{}/{}{}", kIndexFolder, id.substr(0, 2), id,
                     version == 0 ? "" : fmt::format(".{}", version));
}

std::string ObjectPath(const format::LedgerEntry& entry) {
  return fmt::format("{}/{}/{}{}.evpack", kObjectFolder, entry.id.substr(0, 2), entry.id,
                     entry.sha256 == entry.id ? "" : "-" + entry.sha256);
}

std::optional<uint64_t> EntryAt(std::string_view path) {
  uint64_t index = 0;
  for (const std::string_view name : Split(path, '/'))
    index = index * kFanOut + LeadingNumber(name);
  return EntryPath(index) == path ? std::optional(index) : std::nullopt;
}

std::optional<std::string> PointerAt(std::string_view path) {
  const std::string_view name = LastName(path);
  const std::string id(name.substr(0, kIdLength));
  const bool is = format::IsHexDigest(id) && PointerPath(id, LeadingNumber(AfterId(name))) == path;
  return is ? std::optional(id) : std::nullopt;
}

std::optional<std::string> ObjectAt(std::string_view path) {
  const std::string_view name = LastName(path);
  const std::string id(name.substr(0, kIdLength));
  const std::string sha256(AfterId(name).substr(0, kIdLength));
  const format::LedgerEntry entry{.id = id, .sha256 = format::IsHexDigest(sha256) ? sha256 : id};
  return format::IsHexDigest(id) && ObjectPath(entry) == path ? std::optional(id) : std::nullopt;
}

}  // namespace evpack::archive
