#pragma once

#include <string>
#include <vector>

#include "base/text.h"
#include "evpack/v1/fence.pb.h"
#include "evpack/v1/policy.pb.h"
#include "review/result.h"

// What the commands share that describe evidence and give no verdict on its signers.
namespace evpack::review {

template <typename Texts>
std::string List(const Texts& texts) {
  return Join({texts.begin(), texts.end()}, ", ");
}

// " (file:line)", or nothing.
std::string Where(const v1::Origin& origin);

// Stands in for any key, as an outside harness.
const v1::TrustedKey& Anyone();

// Adds a line for each rule of each exit, and for what is not modelled. They are not yet safe to
// print.
void DescribeNetwork(const std::string& subject, const v1::Network& network,
                     std::vector<std::string>& lines);

}  // namespace evpack::review
