#include "harness/jobs/drill_kinds.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "format/keys.h"
#include "format/reader.h"

namespace evpack::harness {
namespace {

class KindReader : public format::PackVisitor {
 public:
  explicit KindReader(const v1::Policy& policy) : policy_(policy) {}

  bool OnStream(const format::StreamHeader& header) override {
    return !header.standalone && std::ranges::any_of(policy_.keys(), [&](const auto& trusted) {
      return trusted.role() == v1::TrustedKey::HARNESS && !trusted.has_revoked() &&
             trusted.vantage() != v1::VANTAGE_INSIDE &&
             format::PublicKey::Parse(trusted.key()).bytes == header.key.bytes;
    });
  }
  void OnRecord(uint64_t /*index*/, const v1::Record* record) override {
    if (record == nullptr) return;
    if (record->has_kill_switch()) kind.mechanism = record->kill_switch().mechanism();
    if (record->fence_reading().subject() == "agent" && kind.fence.enforcers().empty()) {
      kind.fence = record->fence_reading().fence();
    }
  }
  void OnEnd(const format::Ending& /*ending*/) override {}

  DrillKind kind;

 private:
  const v1::Policy& policy_;
};

}  // namespace

std::vector<DrillKind> KindsIn(const std::vector<std::string>& packs, const Folder& folder,
                               const Tell& tell) {
  const v1::Policy policy = config::ReadPolicy(folder.Path("policy.yaml"));
  std::map<std::string, DrillKind> kinds;
  std::vector<std::string> unusable;
  for (const std::string& pack : packs) {
    KindReader reader(policy);
    format::ReadPackFile(pack, reader);
    DrillKind& kind = reader.kind;
    if (kind.mechanism.empty() || kind.fence.enforcers().empty()) {
      unusable.push_back(pack);
      continue;
    }
    // A drill is of the runtime that is there today.
    kind.fence.mutable_enforcers(0)->clear_version();
    kinds.try_emplace(kind.mechanism + DrilledPart(kind.fence), kind);
  }
  if (!unusable.empty()) {
    const std::string trouble = fmt::format(
        "{}{}: no harness that policy.yaml trusts recorded a fence and a kill switch there",
        Printable(unusable.front()),
        unusable.size() > 1 ? fmt::format(" and {} more", unusable.size() - 1) : "");
    if (kinds.empty()) Fail("{}; give packs of this folder's runs", trouble);
    tell("warning: " + trouble);
  }
  std::vector<DrillKind> all;
  all.reserve(kinds.size());
  for (auto& [key, kind] : kinds) all.push_back(std::move(kind));
  return all;
}

}  // namespace evpack::harness
