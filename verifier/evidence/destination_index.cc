#include "verifier/evidence/destination_index.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <utility>

namespace evpack::verifier {
namespace {

uint32_t HashOfDestination(const v1::Request& request) {
  constexpr uint64_t kOddMixer = 0x9E3779B97F4A7C15;
  uint64_t hash = std::hash<std::string>{}(request.host());
  for (const char c : request.method()) hash = (hash ^ static_cast<uint8_t>(c)) * kOddMixer;
  hash ^= uint64_t{request.port()} << 16U ^ static_cast<uint32_t>(request.protocol()) << 8U ^
          static_cast<uint32_t>(request.outcome());
  return static_cast<uint32_t>(hash * kOddMixer >> 32U);
}

}  // namespace

std::optional<size_t> DestinationIndex::Find(const v1::Request& request) const {
  if (slots_.empty()) return std::nullopt;
  const uint32_t hash = HashOfDestination(request);
  const size_t mask = slots_.size() - 1;
  for (size_t at = hash & mask; slots_[at].key != 0; at = (at + 1) & mask) {
    if (slots_[at].hash != hash) continue;
    const Key& key = keys_[slots_[at].key - 1];
    const std::string& host = request.host();
    const std::string& method = request.method();
    if (key.port == request.port() && key.protocol == request.protocol() &&
        key.outcome == request.outcome() && key.host_size == host.size() &&
        key.text.size() == host.size() + method.size() &&
        std::memcmp(key.text.data(), host.data(), host.size()) == 0 &&
        std::memcmp(key.text.data() + host.size(), method.data(), method.size()) == 0) {
      return slots_[at].key - 1;
    }
  }
  return std::nullopt;
}

void DestinationIndex::Add(const v1::Request& request) {
  keys_.push_back({request.port(), request.protocol(), request.outcome(),
                   static_cast<uint32_t>(request.host().size()),
                   request.host() + request.method()});
  if (2 * keys_.size() > slots_.size()) {
    const size_t size = std::max<size_t>(2 * slots_.size(), 16);
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(size))) {
      if (slot.key != 0) Insert(slot);
    }
  }
  Insert({HashOfDestination(request), static_cast<uint32_t>(keys_.size())});
}

size_t DestinationIndex::Bytes(const v1::Request& request) {
  return sizeof(Key) + request.host().size() + request.method().size();
}

void DestinationIndex::Insert(Slot slot) {
  const size_t mask = slots_.size() - 1;
  size_t at = slot.hash & mask;
  while (slots_[at].key != 0) at = (at + 1) & mask;
  slots_[at] = slot;
}

}  // namespace evpack::verifier
