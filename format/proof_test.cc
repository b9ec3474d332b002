#include "format/proof.h"

#include <gtest/gtest.h>

#include <bit>
#include <random>
#include <span>

#include "base/error.h"
#include "format/tree.h"

namespace evpack::format {
namespace {

using Leaves = std::span<const Digest>;

// The recursive definitions of RFC 6962, section 2.1: MTH, PATH and SUBPROOF.
Digest Mth(Leaves leaves) {
  if (leaves.size() == 1) return leaves[0];
  const size_t k = std::bit_floor(leaves.size() - 1);
  return NodeHash(Mth(leaves.first(k)), Mth(leaves.subspan(k)));
}

Proof Then(Proof proof, const Digest& hash) {
  proof.push_back(hash);
  return proof;
}

Proof Path(size_t m, Leaves leaves) {
  if (leaves.size() == 1) return {};
  const size_t k = std::bit_floor(leaves.size() - 1);
  return m < k ? Then(Path(m, leaves.first(k)), Mth(leaves.subspan(k)))
               : Then(Path(m - k, leaves.subspan(k)), Mth(leaves.first(k)));
}

Proof Subproof(size_t m, Leaves leaves, bool known) {
  if (m == leaves.size()) return known ? Proof{} : Proof{Mth(leaves)};
  const size_t k = std::bit_floor(leaves.size() - 1);
  return m <= k ? Then(Subproof(m, leaves.first(k), known), Mth(leaves.subspan(k)))
                : Then(Subproof(m - k, leaves.subspan(k), false), Mth(leaves.first(k)));
}

class Proofs : public testing::Test {
 protected:
  Proofs() {
    for (int i = 0; i < 1100; ++i) leaves_.push_back(LeafHash(std::to_string(i)));
  }

  // Every pair in a small tree, then random ones in larger trees.
  void ForPairs(const std::function<void(size_t index, Leaves leaves)>& check) const {
    const auto one = [&](size_t index, size_t size) {
      SCOPED_TRACE(fmt::format("{} of {}", index, size));
      check(index, Leaves(leaves_).first(size));
    };
    for (size_t size = 1; size <= 34; ++size) {
      for (size_t index = 0; index < size; ++index) one(index, size);
    }
    std::mt19937 random(6962);  // NOLINT(cert-msc32-c, cert-msc51-cpp)
    for (int i = 0; i < 50; ++i) {
      const size_t size = 1 + random() % leaves_.size();
      one(random() % size, size);
    }
  }

  static Subtrees SubtreesOf(Leaves leaves) {
    return [leaves](unsigned level, uint64_t index) {
      if ((index + 1) << level > leaves.size()) Fail("the subtree is not complete");
      return Mth(leaves.subspan(index << level, size_t{1} << level));
    };
  }

  std::vector<Digest> leaves_;
};

TEST_F(Proofs, AreThoseOfTheRfc) {
  ForPairs([](size_t index, Leaves leaves) {
    EXPECT_EQ(ProveInclusion(SubtreesOf(leaves), index, leaves.size()), Path(index, leaves));
    EXPECT_EQ(ProveConsistency(SubtreesOf(leaves), index + 1, leaves.size()),
              Subproof(index + 1, leaves, true));
  });
}

TEST_F(Proofs, LeadToTheRootUntilAnythingChanges) {
  ForPairs([](size_t index, Leaves leaves) {
    const size_t size = leaves.size();
    const Digest root = Mth(leaves);
    const Digest& leaf = leaves[index];
    const Proof proof = Path(index, leaves);
    EXPECT_EQ(RootFromInclusion(leaf, index, size, proof), root);
    EXPECT_NE(RootFromInclusion(LeafHash("other"), index, size, proof), root);
    EXPECT_NE(RootFromInclusion(leaf, index + 1, size, proof), root);
    EXPECT_NE(RootFromInclusion(leaf, index - 1, size, proof), root);
    EXPECT_FALSE(RootFromInclusion(leaf, index, size, Then(proof, root)));
    for (size_t i = 0; i < proof.size(); ++i) {
      Proof changed = proof;
      changed[i][index % sizeof(Digest)] ^= 1;
      EXPECT_NE(RootFromInclusion(leaf, index, size, changed), root);
      changed.resize(i);
      EXPECT_FALSE(RootFromInclusion(leaf, index, size, changed));
    }
  });
}

TEST_F(Proofs, MindTheEndsOfTheRange) {
  const Subtrees subtrees = SubtreesOf(leaves_);
  EXPECT_TRUE(ProveConsistency(subtrees, 0, 7).empty());
  EXPECT_THROW(ProveConsistency(subtrees, 8, 7), Error);
  EXPECT_THROW(ProveInclusion(subtrees, 7, 7), Error);
  EXPECT_FALSE(RootFromInclusion(leaves_[0], 0, 0, {}));
  EXPECT_TRUE(RootFromInclusion(leaves_[0], 0, UINT64_MAX, Proof(64)));
  EXPECT_TRUE(RootFromInclusion(leaves_[0], UINT64_MAX - 1, UINT64_MAX, Proof(63)));
}

}  // namespace
}  // namespace evpack::format
