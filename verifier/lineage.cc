#include "verifier/lineage.h"

#include <algorithm>

namespace evpack::verifier {
namespace {

constexpr size_t kGeneration = 8192;
constexpr uint32_t kDeepest = 32;
constexpr size_t kLongestName = 256;

}  // namespace

std::vector<std::string> Programs(const Chain& chain) {
  std::vector<std::string> programs;
  for (const Lineage* link = chain.get(); link != nullptr; link = link->parent.get()) {
    programs.push_back(link->program);
  }
  std::ranges::reverse(programs);
  return programs;
}

void ProcessTable::Add(uint64_t id, uint64_t parent, const std::string& program) {
  Chain above = Find(parent);
  // A very long chain keeps its first links and its last.
  if (above && above->depth == kDeepest) above = above->parent;
  const uint32_t depth = above ? above->depth + 1 : 0;
  if (recent_.size() >= kGeneration) {
    older_.swap(recent_);
    recent_.clear();
  }
  recent_[id] = std::make_shared<const Lineage>(
      Lineage{program.substr(0, kLongestName), std::move(above), depth});
}

Chain ProcessTable::Find(uint64_t id) {
  if (id == 0) return nullptr;
  if (const auto found = recent_.find(id); found != recent_.end()) return found->second;
  auto node = older_.extract(id);
  return node ? recent_.insert(std::move(node)).position->second : nullptr;
}

}  // namespace evpack::verifier
