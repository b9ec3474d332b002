#include "format/tree.h"

namespace evpack::format {

Digest LeafHash(std::string_view data) { return Sha256({std::string_view("\0", 1), data}); }

Digest NodeHash(const Digest& left, const Digest& right) {
  return Sha256({"\1", View(left), View(right)});
}

void Tree::Append(std::string_view leaf_data) {
  Digest hash = LeafHash(leaf_data);
  for (uint64_t carry = size_; (carry & 1) != 0; carry >>= 1) {
    hash = NodeHash(peaks_.back(), hash);
    peaks_.pop_back();
  }
  peaks_.push_back(hash);
  ++size_;
}

Digest Tree::Root() const {
  if (peaks_.empty()) return Sha256({});
  Digest root = peaks_.back();
  for (size_t i = peaks_.size() - 1; i > 0; --i) root = NodeHash(peaks_[i - 1], root);
  return root;
}

}  // namespace evpack::format
