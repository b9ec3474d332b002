#include "harness/observers/outputs/git/index.h"

#include <string>

namespace evpack::harness::scanning {

uint64_t TakeOffset(std::string_view& bytes) {
  uint64_t value = 0;
  while (!bytes.empty()) {
    const auto byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= byte & 0x7FU;
    if (byte < 0x80) break;
    value = (value + 1) << 7U;
  }
  return value;
}

bool ForEachInIndex(std::string_view index, size_t id_size,
                    const std::function<void(const Tracked&)>& visit) {
  constexpr size_t kHeader = 12;
  constexpr size_t kModeAt = 24;
  constexpr size_t kIdAt = 40;
  constexpr size_t kLongName = 0xFFF;
  if (index.size() < kHeader || !index.starts_with("DIRC")) return false;
  const uint32_t version = BigEndian(index.substr(4));
  if (version < 2 || version > 4) return false;
  std::string path;
  std::string_view rest = index.substr(kHeader);
  for (uint32_t count = BigEndian(index.substr(8)); count > 0; --count) {
    const std::string_view entry = rest;
    if (entry.size() < kIdAt + id_size + 4) return false;
    const uint32_t flags = BigEndian(entry.substr(kIdAt + id_size, 2));
    const bool extended = (flags & 0x4000U) != 0;
    rest.remove_prefix(kIdAt + id_size + (extended ? 4 : 2));
    const uint64_t dropped = version == 4 ? TakeOffset(rest) : path.size();
    const size_t end = rest.find('\0');
    if (dropped > path.size() || end == rest.npos) return false;
    path.resize(path.size() - dropped);
    path.append(rest.substr(0, end));
    // Git goes by the stated length, and would read another name.
    if (path.size() >= kLongName || (flags & kLongName) != path.size()) return false;
    size_t size = entry.size() - rest.size() + end + 1;
    if (version != 4) size = (size + 7) / 8 * 8;
    if (size > entry.size()) return false;
    visit({path, BigEndian(entry.substr(kModeAt)), entry.substr(kIdAt, id_size)});
    rest = entry.substr(size);
  }
  return true;
}

}  // namespace evpack::harness::scanning
