#include "verifier/evidence/lineage.h"

#include <algorithm>
#include <utility>

namespace evpack::verifier {
namespace {

constexpr size_t kGeneration = 8192;
constexpr size_t kSlots = 2 * kGeneration;
constexpr uint64_t kLongRun = 1024;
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
  Chain chain = std::make_shared<const Lineage>(
      Lineage{program.substr(0, kLongestName), std::move(above), depth});
  if (++added_ < kLongRun) return Keep(id, std::move(chain));
  slots_.resize(kSlots);
  Slot& slot = slots_[id % kSlots];
  if (slot.chain && added_ - slot.used < kGeneration) Keep(slot.id, std::move(slot.chain));
  slot = {id, std::move(chain), added_};
}

void ProcessTable::Keep(uint64_t id, Chain chain) {
  if (recent_.size() >= kGeneration) {
    older_.swap(recent_);
    recent_.clear();
  }
  recent_[id] = std::move(chain);
}

Chain ProcessTable::Find(uint64_t id) {
  if (id == 0) return nullptr;
  if (!slots_.empty() && slots_[id % kSlots].id == id) {
    slots_[id % kSlots].used = added_;
    return slots_[id % kSlots].chain;
  }
  if (const auto found = recent_.find(id); found != recent_.end()) return found->second;
  auto node = older_.extract(id);
  return node ? recent_.insert(std::move(node)).position->second : nullptr;
}

}  // namespace evpack::verifier
