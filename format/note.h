#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "format/keys.h"

namespace evpack::format {

// What a C2SP checkpoint says.
struct Checkpoint {
  std::string origin;
  // Leaves in the tree.
  uint64_t size = 0;
  // 32 bytes.
  std::string root;

  bool operator==(const Checkpoint&) const = default;
};

// Returns the signed note. The origin must be visible ASCII.
std::string SignCheckpoint(const Checkpoint& checkpoint, const Signer& signer);

// Accepts only the very bytes that SignCheckpoint gives with the secret half of `key`: one
// signature, no extension lines, and one spelling of each number. Throws Error.
Checkpoint OpenCheckpoint(std::string_view note, const PublicKey& key);

}  // namespace evpack::format
