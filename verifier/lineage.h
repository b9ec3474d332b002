#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

namespace evpack::verifier {

// A program and the programs that started it.
struct Lineage {
  std::string program;
  std::shared_ptr<const Lineage> parent;
  uint32_t depth = 0;
};
using Chain = std::shared_ptr<const Lineage>;

// From the first program to the last.
std::vector<std::string> Programs(const Chain& chain);

// The recently active processes of one stream. It forgets idle ones, which can shorten the chain
// shown beside a finding and changes no verdict.
class ProcessTable {
 public:
  void Add(uint64_t id, uint64_t parent, const std::string& program);
  Chain Find(uint64_t id);

 private:
  std::unordered_map<uint64_t, Chain> recent_;
  std::unordered_map<uint64_t, Chain> older_;
};

}  // namespace evpack::verifier
