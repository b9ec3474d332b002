#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "format/sha256.h"

// Proofs about the tree of format/tree.h: RFC 6962, sections 2.1.1 and 2.1.2.
namespace evpack::format {

using Proof = std::vector<Digest>;

// Gives the root of the 2^level leaves from leaf `index << level` on. A proof asks for O(log n).
using Subtrees = std::function<Digest(unsigned level, uint64_t index)>;

// That leaf `index` is among the first `size`. Throws Error unless it is below `size`.
Proof ProveInclusion(const Subtrees& subtrees, uint64_t index, uint64_t size);
// That the first `size` leaves begin with the first `old_size`. It is empty for 0 and for `size`.
// Throws Error if `old_size` is larger.
Proof ProveConsistency(const Subtrees& subtrees, uint64_t old_size, uint64_t size);

// The root of the tree of `size` leaves that the proof leads to, for the caller to compare with a
// signed one. Nothing if no such tree has a proof of this length for this index.
std::optional<Digest> RootFromInclusion(const Digest& leaf_hash, uint64_t index, uint64_t size,
                                        const Proof& proof);

}  // namespace evpack::format
