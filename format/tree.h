#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "format/sha256.h"

// The Merkle tree of RFC 6962, section 2.1.
namespace evpack::format {

Digest LeafHash(std::string_view data);
Digest NodeHash(const Digest& left, const Digest& right);

// An append-only tree that keeps one hash a level.
class Tree {
 public:
  void Append(std::string_view leaf_data);
  uint64_t size() const { return size_; }
  Digest Root() const;

 private:
  uint64_t size_ = 0;
  // The roots of the complete subtrees, largest first: one for each set bit of the size.
  std::vector<Digest> peaks_;
};

}  // namespace evpack::format
