#include "review/summary.h"

#include <algorithm>
#include <cctype>
#include <functional>
#include <tuple>

#include "base/text.h"
#include "base/time.h"
#include "format/sha256.h"
#include "review/advice.h"
#include "schema/values.h"
#include "verifier/policy.h"

namespace evpack::review {
namespace {

// For one obligation at one gravity, so that a flood of doubts leaves room for each refutation.
constexpr size_t kMostGroups = 100;
constexpr size_t kMostGroupBytes = size_t{256} << 10U;
constexpr size_t kMostGroupExamples = 3;
constexpr size_t kMostMentions = 100;

bool IsNameCharacter(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '-' || c == '_' || c == '.';
}

// What a finding shares with its like in other runs.
std::string WithoutParticulars(const Finding& finding, const PackResult& pack) {
  const std::string key = KeyOf(finding.what) + "\n\n" + Join(finding.path, "\n");
  // The code is no name.
  std::string general(Name(finding.what.code));
  for (size_t at = general.size(); at < key.size();) {
    const std::string_view rest = std::string_view(key).substr(at);
    size_t particular = rest.starts_with(pack.run_id) ? pack.run_id.size() : 0;
    for (const std::string& name : pack.local_names) {
      if (!IsNameCharacter(key[at - 1]) && rest.starts_with(name) &&
          !IsNameCharacter(key[at + name.size()]))
        particular = std::max(particular, name.size());
    }
    general += particular > 0 ? '*' : key[at];
    at += std::max<size_t>(particular, 1);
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
  size_t bytes = sizeof(Group);
  for (const Argument& argument : finding.what.arguments) bytes += argument.text.size();
  if (finding.advice) {
    for (const Argument& argument : finding.advice->arguments) bytes += argument.text.size();
  }
  for (const auto* list : {&finding.path, &finding.processes, &finding.depends_on}) {
    for (const std::string& text : *list) bytes += sizeof(std::string) + text.size();
  }
  return bytes + finding.records.size() * sizeof(Citation);
}

void AddMentions(const std::vector<Statement>& said, std::vector<Mention>& mentions) {
  bool overflows = false;
  for (const Statement& what : said) {
    const auto known = std::ranges::find(mentions, what, &Mention::what);
    if (known != mentions.end()) {
      ++known->packs;
    } else if (mentions.size() < kMostMentions) {
      mentions.push_back({what, 1});
    } else {
      overflows = true;
    }
  }
  if (!overflows) return;
  if (mentions.size() == kMostMentions) mentions.push_back({{Code::kMoreMentions}});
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

  for (size_t i = 0; i < pack.claims.size(); ++i)
    ++summary_.verdicts.at(i).at(static_cast<size_t>(pack.claims[i].verdict));
  AddMentions(AssumptionsOf(pack, /*only_proven=*/true), summary_.assumptions);
  std::vector<Statement> credentials;
  for (const Touch& touch : pack.rotate) credentials.push_back(WhatToRotate(touch));
  AddMentions(credentials, summary_.rotate);
  for (const Cause& cause : CausesOf(pack)) AddFinding(pack, cause);
}

void SummaryBuilder::AddFinding(const PackResult& pack, const Cause& cause) {
  const std::string& obligation = cause.check->id;
  const Finding& finding = *cause.finding;
  const Integrity integrity = obligation == "P1" ? pack.integrity : Integrity::kSealed;
  const std::string kind = obligation + "\n" + std::to_string(Gravity(finding, integrity));
  const std::string key(format::View(
      format::Sha256({kind, "\n", Name(finding.verdict), finding.reported ? " reported\n" : "\n",
                      finding.waiver, "\n", finding.advice ? Name(finding.advice->code) : "", "\n",
                      WithoutParticulars(finding, pack)})));

  auto slot = slots_.find(key);
  if (slot == slots_.end()) {
    Room& room = rooms_[kind];
    if (room.groups == kMostGroups || room.bytes > kMostGroupBytes) {
      ++summary_.ungrouped;
      return;
    }
    ++room.groups;
    room.bytes += BytesOf(finding);
    slot = slots_.emplace(key, Slot{summary_.groups.size()}).first;
    summary_.groups.push_back({.obligation = obligation,
                               .finding = finding,
                               .also = cause.AlsoIds(),
                               .integrity = integrity});
  }
  Group& group = summary_.groups[slot->second.group];
  group.varies = group.varies || finding.what != group.finding.what;
  if (finding.advice && group.finding.advice) Widen(*group.finding.advice, *finding.advice);
  if (std::exchange(slot->second.last_pack, summary_.packs) == summary_.packs) return;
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

}  // namespace evpack::review
