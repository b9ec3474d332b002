#include "format/proof.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "format/tree.h"

namespace evpack::format {
namespace {

// Where the right child of a node of two or more leaves begins.
uint64_t Middle(uint64_t begin, uint64_t end) { return begin + std::bit_floor(end - begin - 1); }

struct LeafRange {
  uint64_t begin = 0;
  uint64_t end = 0;
};

// The siblings of the nodes that hold leaf `index`, from the leaf upwards.
std::vector<LeafRange> Siblings(uint64_t index, uint64_t size) {
  std::vector<LeafRange> siblings;
  for (LeafRange node{0, size}; node.end - node.begin > 1;) {
    const uint64_t middle = Middle(node.begin, node.end);
    const LeafRange left{node.begin, middle};
    const LeafRange right{middle, node.end};
    siblings.push_back(index < middle ? right : left);
    node = index < middle ? left : right;
  }
  std::reverse(siblings.begin(), siblings.end());
  return siblings;
}

}  // namespace

void ProofTree::Append(const Digest& leaf_hash) {
  Digest hash = leaf_hash;
  for (size_t level = 0;; ++level) {
    if (level == levels_.size()) levels_.emplace_back();
    std::vector<Digest>& row = levels_[level];
    row.push_back(hash);
    if (row.size() % 2 != 0) return;
    hash = NodeHash(row[row.size() - 2], hash);
  }
}

void ProofTree::RequireSize(uint64_t size) const {
  if (size > this->size()) Fail("the tree has {} leaves, not {}", this->size(), size);
}

Digest ProofTree::Node(uint64_t begin, uint64_t end) const {
  const uint64_t leaves = end - begin;
  if (std::has_single_bit(leaves)) return levels_[std::countr_zero(leaves)][begin / leaves];
  const uint64_t middle = Middle(begin, end);
  return NodeHash(Node(begin, middle), Node(middle, end));
}

Digest ProofTree::Root(uint64_t size) const {
  RequireSize(size);
  return size == 0 ? Tree().Root() : Node(0, size);
}

Proof ProofTree::ProveInclusion(uint64_t index, uint64_t size) const {
  RequireSize(size);
  if (index >= size) Fail("a tree of {} leaves has no leaf {}", size, index);
  Proof proof;
  for (const auto& [begin, end] : Siblings(index, size)) proof.push_back(Node(begin, end));
  return proof;
}

Proof ProofTree::ProveConsistency(uint64_t old_size, uint64_t size) const {
  RequireSize(size);
  if (old_size > size) Fail("a tree of {} leaves does not begin with one of {}", size, old_size);
  if (old_size == 0 || old_size == size) return {};
  // It is the path of the largest node that ends where the old tree did, led by that node unless
  // it is the old root, which the checker has.
  const uint64_t last = old_size & (old_size - 1);
  Proof proof;
  if (last != 0) proof.push_back(Node(last, old_size));
  for (const auto& [begin, end] : Siblings(last, size)) {
    if (begin < last || end > old_size) proof.push_back(Node(begin, end));
  }
  return proof;
}

std::optional<Digest> RootFromInclusion(const Digest& leaf_hash, uint64_t index, uint64_t size,
                                        const Proof& proof) {
  if (index >= size) return std::nullopt;
  const std::vector<LeafRange> siblings = Siblings(index, size);
  if (siblings.size() != proof.size()) return std::nullopt;
  Digest hash = leaf_hash;
  for (size_t i = 0; i < proof.size(); ++i) {
    hash = siblings[i].begin > index ? NodeHash(hash, proof[i]) : NodeHash(proof[i], hash);
  }
  return hash;
}

}  // namespace evpack::format
