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

Digest RootOf(const Subtrees& subtrees, LeafRange node) {
  const uint64_t leaves = node.end - node.begin;
  if (std::has_single_bit(leaves)) return subtrees(std::countr_zero(leaves), node.begin / leaves);
  const uint64_t middle = Middle(node.begin, node.end);
  return NodeHash(RootOf(subtrees, {node.begin, middle}), RootOf(subtrees, {middle, node.end}));
}

}  // namespace

Proof ProveInclusion(const Subtrees& subtrees, uint64_t index, uint64_t size) {
  if (index >= size) Fail("a tree of {} leaves has no leaf {}", size, index);
  Proof proof;
  for (const LeafRange node : Siblings(index, size)) proof.push_back(RootOf(subtrees, node));
  return proof;
}

Proof ProveConsistency(const Subtrees& subtrees, uint64_t old_size, uint64_t size) {
  if (old_size > size) Fail("a tree of {} leaves does not begin with one of {}", size, old_size);
  if (old_size == 0 || old_size == size) return {};
  // It is the path of the largest node that ends where the old tree did, led by that node unless
  // it is the old root, which the checker has.
  const LeafRange last{old_size & (old_size - 1), old_size};
  Proof proof;
  if (last.begin != 0) proof.push_back(RootOf(subtrees, last));
  for (const LeafRange node : Siblings(last.begin, size)) {
    if (node.begin < last.begin || node.end > last.end) proof.push_back(RootOf(subtrees, node));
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
