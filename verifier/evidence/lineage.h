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
  struct Slot {
    uint64_t id = 0;
    Chain chain;
    // The value of `added_` when it was last wanted.
    uint64_t used = 0;
  };

  void Keep(uint64_t id, Chain chain);

  uint64_t added_ = 0;
  // In a long run, new processes go here, by the low bits of their id. One that is still in use
  // when its slot is needed moves to the maps.
  std::vector<Slot> slots_;
  std::unordered_map<uint64_t, Chain> recent_;
  std::unordered_map<uint64_t, Chain> older_;
};

}  // namespace evpack::verifier
