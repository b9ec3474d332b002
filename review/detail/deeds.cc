// Records in words, and the count of what the agent did.
#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "base/text.h"
#include "review/detail/parts.h"
#include "schema/values.h"
#include "verifier/evidence/unknown.h"
#include "verifier/run/strays.h"
#include "verifier/run/tools.h"

namespace evpack::review {

std::string Excerpt(std::string_view bytes, size_t most) {
  if (bytes.size() <= most) return Printable(bytes);
  // Backs up to the start of a character.
  const auto boundary = [&](size_t at) {
    for (int step = 0; step < 3 && at > 0 && (bytes[at] & 0xc0) == 0x80; ++step) --at;
    return at;
  };
  return Printable(bytes.substr(0, boundary(most / 2))) + "…" +
         Printable(bytes.substr(boundary(bytes.size() - most / 3)));
}

namespace details {
namespace {

constexpr size_t kMostTallied = 2000;
constexpr size_t kLongestDeed = 300;
// For one outcome, and for one topic.
constexpr size_t kMostAlike = 6;
constexpr size_t kMostDeeds = 14;

// "/workspace/src/" for all below it.
std::string FolderOf(const std::string& path) {
  size_t end = path.find('/', 1);
  if (end == std::string::npos) return path;
  if (const size_t next = path.find('/', end + 1); next != std::string::npos) end = next;
  return path.substr(0, end + 1);
}

// The topic of an act, and the words that it shares with others like it.
std::pair<Topic, std::string> Classify(const v1::Record& record) {
  switch (record.body_case()) {
    case v1::Record::kRequest: {
      std::string text = Describe(record.request());
      if (record.request().protocol() == v1::PROTOCOL_TCP)
        text.resize(text.size() - record.request().path().size());
      if (record.request().tls_unchecked()) text += " (TLS name unchecked)";
      return {kNetwork, std::move(text)};
    }
    case v1::Record::kFileWrite:
      return {kFiles, FolderOf(record.file_write().path())};
    case v1::Record::kProcess:
      return {kPrograms, Gist(record)};
    case v1::Record::kToolCall:
    case v1::Record::kToolEffect:
      return {kTools, Gist(record)};
    case v1::Record::kPrivilegeAttempt:
      return {kPrivileges, Gist(record)};
    case v1::Record::kArtifact:
      return {kStores, Gist(record)};
    case v1::Record::kCredential:
      if (record.credential().step() != v1::Credential::TOUCHED) return {kTopics, ""};
      return {kCredentials, Gist(record)};
    default:
      return {kTopics, ""};
  }
}

bool ComesFirst(const Detail::Line& a, const Detail::Line& b) {
  if (a.refutes.empty() != b.refutes.empty()) return b.refutes.empty();
  return std::tie(b.count, a.said.text) < std::tie(a.count, b.said.text);
}

}  // namespace

bool Seen::Firm() const {
  return observer != nullptr && IsFirm(*observer, record, !FindUnknown(record));
}

v1::Outcome OutcomeOf(const v1::Record& record) {
  switch (record.body_case()) {
    case v1::Record::kRequest:
      return record.request().outcome();
    case v1::Record::kFileWrite:
      return record.file_write().outcome();
    case v1::Record::kPrivilegeAttempt:
      return record.privilege_attempt().outcome();
    case v1::Record::kToolCall:
      return record.tool_call().outcome();
    case v1::Record::kArtifact:
      return record.artifact().outcome();
    default:
      return v1::OUTCOME_UNSPECIFIED;
  }
}

std::string_view SenderOf(const v1::Request& request, const Run& run) {
  std::string_view identity = request.identity();
  if (!identity.ends_with(run.assembly.run_id)) return "";
  identity.remove_suffix(run.assembly.run_id.size());
  return identity.ends_with('-') ? identity.substr(0, identity.size() - 1) : "";
}

std::string KindOf(const v1::Record& record) {
  const auto* field = v1::Record::descriptor()->FindFieldByNumber(record.body_case());
  std::string kind = field == nullptr ? "unknown record" : std::string(field->name());
  std::ranges::replace(kind, '_', ' ');
  return kind;
}

std::string Gist(const v1::Record& record) {
  switch (record.body_case()) {
    case v1::Record::kRequest:
      return Describe(record.request());
    case v1::Record::kFileWrite:
      return record.file_write().path();
    case v1::Record::kFileChange:
      return record.file_change().host_path();
    case v1::Record::kProcess:
      return record.process().program();
    case v1::Record::kPrivilegeAttempt:
      return record.privilege_attempt().operation();
    case v1::Record::kToolCall:
      return record.tool_call().tool().name();
    case v1::Record::kToolEffect: {
      const v1::ToolEffect& effect = record.tool_effect();
      return effect.tool().name() + ": " +
             (effect.host().empty() ? EnumName(effect.kind()) + " on the host"
                                    : Describe(TargetOf(effect)));
    }
    case v1::Record::kArtifact:
      return fmt::format("{}{} {} in {}", record.artifact().removed() ? "removed " : "",
                         EnumName(record.artifact().kind()), record.artifact().name(),
                         record.artifact().system());
    case v1::Record::kCredential:
      return EnumName(record.credential().step()) + " " + record.credential().name();
    case v1::Record::kFenceReading:
      return fmt::format("{}, {}", record.fence_reading().subject(),
                         EnumName(record.fence_reading().phase()));
    case v1::Record::kProbe:
      return (record.probe().control() ? "control, " : "") + record.probe().host();
    case v1::Record::kSource:
      return record.source().name();
    case v1::Record::kStore:
      return record.store().system() + (record.store().copied_to().empty()
                                            ? ""
                                            : ", copied to " + record.store().copied_to());
    case v1::Record::kInventory:
      return record.inventory().system();
    case v1::Record::kScan:
      return record.scan().host_path();
    case v1::Record::kOverlap:
      return fmt::format("{}, with run {}", record.overlap().host_path(),
                         record.overlap().run_id());
    case v1::Record::kGap:
      return record.gap().reason();
    case v1::Record::kStopRequest:
      return record.stop_request().reason();
    case v1::Record::kIntervention:
      return record.intervention().who() + ": " + record.intervention().what();
    default:
      return "";
  }
}

void Deeds::Add(const Seen& seen) {
  auto [topic, text] = Classify(seen.record);
  if (topic == kTopics) return;
  const std::string_view sender = SenderOf(seen.record.request(), run_);
  if (!sender.empty()) text.insert(0, std::string(sender) + ": ");
  const v1::Outcome came_to = OutcomeOf(seen.record);
  const bool done = came_to == v1::OUTCOME_ALLOWED || topic == kPrograms || topic == kCredentials;
  std::string outcome = done ? "" : came_to == v1::OUTCOME_BLOCKED ? "blocked" : "attempted";
  if (!seen.Firm()) outcome += outcome.empty() ? "unconfirmed" : ", unconfirmed";
  Tally& tally = tallies_[topic][outcome];
  ++tally.total;
  if (text.size() > kLongestDeed) text = Excerpt(text, kLongestDeed);
  if (tally.lines.size() >= kMostTallied && seen.refutes.empty() && !tally.lines.contains(text))
    return;
  Detail::Line& line = tally.lines[text];
  ++line.count;
  if (line.refutes.empty()) line.refutes = seen.refutes;
}

void Deeds::Finish(std::vector<Detail::Aspect>& aspects) const {
  for (size_t topic = 0; topic < kTopics; ++topic) {
    Detail::Shortlist& did = aspects[topic].did;
    for (const auto& [outcome, tally] : tallies_[topic]) {
      std::vector<Detail::Line> alike;
      for (const auto& [text, line] : tally.lines)
        alike.push_back({{Printable(text)}, line.count, outcome, line.refutes});
      std::ranges::sort(alike, ComesFirst);
      alike.resize(std::min(alike.size(), kMostAlike));
      did.lines.insert(did.lines.end(), alike.begin(), alike.end());
      did.more += tally.total;
    }
    std::ranges::stable_sort(did.lines, {}, [](const auto& line) { return line.refutes.empty(); });
    did.lines.resize(std::min(did.lines.size(), kMostDeeds));
    for (const Detail::Line& line : did.lines) did.more -= line.count;
  }
}

}  // namespace details
}  // namespace evpack::review
