#pragma once

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "verifier/evidence/evidence.h"

namespace evpack::verifier {

// "Order", in spec/claims.md. The streams must be assembled.
class Order {
 public:
  Order(const std::vector<const Stream*>& streams, int64_t skew);

  // Whether anything says that `a` came first. Something else may say the opposite.
  bool Places(const Moment& a, const Moment& b) const;
  // Whether it surely did. Neither order may be sure.
  bool Before(const Moment& a, const Moment& b) const;

 private:
  int64_t skew_;
  // The landmarks that lie on a cycle. Those on one have the same number.
  std::map<std::pair<const Stream*, uint64_t>, size_t> knots_;
};

}  // namespace evpack::verifier
