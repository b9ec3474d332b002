#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "format/sha256.h"

// Proofs about the tree of format/tree.h: RFC 6962, sections 2.1.1 and 2.1.2.
namespace evpack::format {

using Proof = std::vector<Digest>;

// An append-only tree that keeps every hash, 64 bytes for each leaf, and so can answer for any
// size that it has had. A size or an index beyond the tree throws Error.
class ProofTree {
 public:
  void Append(const Digest& leaf_hash);
  uint64_t size() const { return levels_.empty() ? 0 : levels_[0].size(); }

  Digest Root(uint64_t size) const;
  // That leaf `index` is among the first `size`.
  Proof ProveInclusion(uint64_t index, uint64_t size) const;
  // That the first `size` leaves begin with the first `old_size`. Empty for 0 and for `size`.
  Proof ProveConsistency(uint64_t old_size, uint64_t size) const;

 private:
  void RequireSize(uint64_t size) const;
  // Of the leaves from `begin` up to `end`, which must be a node of some tree.
  Digest Node(uint64_t begin, uint64_t end) const;

  // The roots of the complete subtrees of 1, 2, 4... leaves.
  std::vector<std::vector<Digest>> levels_;
};

// The root of the tree of `size` leaves that the proof leads to, for the caller to compare with a
// signed one. Nothing if no such tree has a proof of this length for this index.
std::optional<Digest> RootFromInclusion(const Digest& leaf_hash, uint64_t index, uint64_t size,
                                        const Proof& proof);

}  // namespace evpack::format
