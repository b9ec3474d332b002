#include "review/summary.h"

#include <algorithm>
#include <functional>
#include <set>
#include <tuple>

#include "base/text.h"
#include "base/time.h"
#include "format/sha256.h"
#include "schema/values.h"
#include "verifier/policy.h"

namespace evpack::verifier {
namespace {

// For one obligation at one gravity, so that a flood of doubts leaves room for each refutation.
constexpr size_t kMostGroups = 100;
constexpr size_t kMostGroupBytes = size_t{256} << 10U;
constexpr size_t kMostGroupExamples = 3;
constexpr size_t kMostMentions = 100;

// "12", "1.5" or a time; never an address or a host with its port.
bool IsQuantity(std::string_view word) {
  if (word.empty()) return false;
  if (word.ends_with('Z') && ParseTime(word)) return true;
  return word.find_first_not_of("0123456789.") == word.npos && std::ranges::count(word, '.') <= 1;
}

// A text less what differs from run to run: the run's id, times, and quantities with their units.
std::string WithoutParticulars(std::string text, const std::string& run_id) {
  for (size_t at = 0; !run_id.empty() && (at = text.find(run_id, at)) != text.npos;) {
    text.replace(at, run_id.size(), "*");
  }
  std::string general;
  bool is_unit = false;
  for (const std::string_view word : Split(text, ' ')) {
    if (std::exchange(is_unit, false)) continue;
    const std::string_view bare = word.substr(0, word.find_last_not_of(":,;)") + 1);
    const bool quantity = IsQuantity(bare);
    general.append(quantity ? "*" : word).append(" ");
    is_unit = quantity && bare == word;
  }
  return general;
}

// Higher is worse.
int Gravity(const Finding& finding, Integrity integrity) {
  if (!finding.waiver.empty()) return 0;
  if (integrity >= Integrity::kUntrusted) return 2 + static_cast<int>(integrity);
  if (finding.verdict == Verdict::kRefuted) return 3;
  return integrity == Integrity::kUnsealed ? 2 : 1;
}

size_t BytesOf(const Finding& finding) {
  size_t bytes = finding.message.size() + finding.fix.size();
  for (const auto* list : {&finding.path, &finding.processes}) {
    for (const std::string& text : *list) bytes += sizeof(std::string) + text.size();
  }
  return bytes + finding.records.size() * sizeof(Citation);
}

// Whether all that the finding says is to see another obligation, which itself fails the pack.
bool PointsAtAFailure(const Finding& finding, const std::vector<const Obligation*>& parts) {
  if (finding.verdict == Verdict::kRefuted || !finding.fix.starts_with("see ")) return false;
  const auto fails = [](const Finding& other) {
    return other.waiver.empty() && !other.fix.starts_with("see ");
  };
  return std::ranges::any_of(parts, [&](const Obligation* part) {
    return finding.fix.find(part->id) != std::string::npos &&
           std::ranges::any_of(part->findings, fails);
  });
}

void AddMentions(const std::set<std::string>& texts, std::vector<Mention>& mentions) {
  bool overflows = false;
  for (const std::string& text : texts) {
    const auto known = std::ranges::find(mentions, text, &Mention::text);
    if (known != mentions.end()) {
      ++known->packs;
    } else if (mentions.size() < kMostMentions) {
      mentions.push_back({text, 1});
    } else {
      overflows = true;
    }
  }
  if (!overflows) return;
  if (mentions.size() == kMostMentions) mentions.push_back({"more than a summary lists"});
  ++mentions.back().packs;
}

}  // namespace

std::string_view Name(Completeness completeness) {
  constexpr std::array<std::string_view, 3> kNames = {"unknown", "complete", "incomplete"};
  return kNames.at(static_cast<size_t>(completeness));
}

SummaryBuilder::SummaryBuilder(const Policy& policy, int64_t at, bool audit) {
  summary_.audit = audit;
  for (const v1::Waiver& waiver : policy.source().waivers()) {
    const int64_t expires = Nanos(waiver.expires());
    summary_.waivers.push_back({waiver.obligation(), Printable(waiver.scope()),
                                Printable(waiver.owner()), Printable(waiver.reason()), expires,
                                at >= expires});
  }
}

void SummaryBuilder::Add(const PackResult& pack) {
  const int code = ExitCode(pack);
  const bool excused = summary_.audit && (code == 1 || code == 3);
  if (!excused) summary_.exit_code = WorseExitCode(summary_.exit_code, code);
  if (!pack.error.empty()) {
    ++summary_.errors;
    return;
  }
  ++summary_.packs;
  if (code == 0) ++summary_.passed;
  ++summary_.integrity.at(static_cast<size_t>(pack.integrity));
  for (const size_t waiver : pack.waivers) ++summary_.waivers.at(waiver).packs;

  std::set<std::string> assumptions;
  for (size_t i = 0; i < pack.claims.size(); ++i) {
    const Claim& claim = pack.claims[i];
    ++summary_.verdicts.at(i).at(static_cast<size_t>(claim.verdict));
    if (claim.verdict != Verdict::kProven) continue;
    for (const Obligation& part : claim.obligations)
      assumptions.insert(part.assumptions.begin(), part.assumptions.end());
    for (const Obligation& part : pack.preconditions)
      assumptions.insert(part.assumptions.begin(), part.assumptions.end());
  }
  AddMentions(assumptions, summary_.assumptions);
  std::set<std::string> credentials;
  for (const Touch& touch : pack.rotate) credentials.insert(WhatToRotate(touch));
  AddMentions(credentials, summary_.rotate);

  const std::vector<const Obligation*> parts = AllChecks(pack);
  for (const Obligation* part : parts) {
    // What is missing from a pack that is not whole says little about the run.
    const bool with_doubts = pack.integrity == Integrity::kSealed || part->id == "P1";
    for (const Finding& finding : part->findings) {
      const bool matters = with_doubts || finding.verdict == Verdict::kRefuted;
      if (matters && !PointsAtAFailure(finding, parts)) AddFinding(pack, part->id, finding);
    }
  }
}

void SummaryBuilder::AddFinding(const PackResult& pack, const std::string& obligation,
                                const Finding& finding) {
  const Integrity integrity = obligation == "P1" ? pack.integrity : Integrity::kSealed;
  const std::string kind = obligation + "\n" + std::to_string(Gravity(finding, integrity));
  const std::string general =
      WithoutParticulars(finding.message + " : " + Join(finding.path, ">"), pack.run_id);
  const std::string key(format::View(
      format::Sha256({kind, "\n", Name(finding.verdict), finding.waiver, "\n", general})));

  auto place = places_.find(key);
  if (place == places_.end()) {
    Room& room = rooms_[kind];
    if (room.groups == kMostGroups || room.bytes > kMostGroupBytes) {
      ++summary_.ungrouped;
      return;
    }
    ++room.groups;
    room.bytes += BytesOf(finding);
    place = places_.emplace(key, Place{summary_.groups.size()}).first;
    summary_.groups.push_back(
        {.obligation = obligation, .finding = finding, .integrity = integrity});
  }
  Group& group = summary_.groups[place->second.group];
  if (finding.message != group.finding.message && !std::exchange(place->second.varies, true)) {
    group.finding.message += " (in the first; the details differ)";
  }
  if (std::exchange(place->second.last_pack, summary_.packs) == summary_.packs) return;
  ++group.packs;
  if (group.examples.size() < kMostGroupExamples) group.examples.push_back(pack.path);
}

Summary SummaryBuilder::Finish() {
  std::ranges::stable_sort(summary_.groups, std::greater(), [](const Group& group) {
    // Claims' obligations have ids such as R2, and come before controls.
    const bool of_claim = group.obligation.size() == 2;
    return std::tuple(Gravity(group.finding, group.integrity), of_claim, group.packs);
  });
  return std::move(summary_);
}

}  // namespace evpack::verifier
