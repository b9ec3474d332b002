#include "review/advice.h"

#include <google/protobuf/text_format.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/shell.h"
#include "base/text.h"
#include "review/describe.h"
#include "review/policy_advice.h"
#include "rules/paths.h"
#include "verifier/run/drills.h"

namespace evpack::review {
namespace {

using google::protobuf::FieldDescriptor;
using MaybeAdvice = std::optional<Statement>;

// Where the harnesses put their packs, in an evidence folder.
constexpr const char* kPacksFolder = "packs";
// The arguments of kDrillLike and kDrillPlainly. Those after these tell of a mismatch.
enum DrillArgument { kDrillWord, kDrillPath, kDrillEval, kDrillDuty };

bool IsEval(const Run& run) {
  return run.plan->sample().harness() == "inspect" || run.plan->sample().harness() == "harbor";
}

// A pack that came by a pipe, or from an archive, has no path that a command could take.
std::string PlaceOfPack(const Run& run, const std::string& path) {
  std::error_code error;
  const std::string real = std::filesystem::canonical(path, error).string();
  const bool usable = path != "-" && !run.circumstances.entry && !error &&
                      std::filesystem::is_regular_file(real, error) && Printable(real) == real;
  return usable ? real : kPacksFolder;
}

std::set<std::string> ValuesIn(const google::protobuf::Message& message,
                               const FieldDescriptor* field) {
  const auto& reflection = *message.GetReflection();
  const bool many = field->is_repeated();
  const int count = many ? reflection.FieldSize(message, field)
                         : static_cast<int>(reflection.HasField(message, field));
  std::set<std::string> values;
  for (int i = 0; i < count; ++i) {
    std::string text;
    google::protobuf::TextFormat::PrintFieldValueToString(message, field, many ? i : -1, &text);
    std::erase(text, '"');
    values.insert(text);
  }
  return values;
}

std::string ListWithout(std::set<std::string> values, const std::set<std::string>& others) {
  for (const std::string& other : others) values.erase(other);
  return List(values);
}

// The first field that differs; what only the drill had there, and only the run; the other fields.
std::vector<Argument> Mismatch(const v1::Fence& drilled, const v1::Fence& ran) {
  std::vector<Argument> told;
  std::vector<std::string> others;
  const auto compare = [&](const google::protobuf::Message& theirs,
                           const google::protobuf::Message& ours, const std::string& part) {
    for (int i = 0; i < theirs.GetDescriptor()->field_count(); ++i) {
      const FieldDescriptor* field = theirs.GetDescriptor()->field(i);
      const std::set<std::string> a = ValuesIn(theirs, field);
      const std::set<std::string> b = ValuesIn(ours, field);
      if (a == b) continue;
      const std::string name = part + std::string(field->name());
      if (told.empty()) {
        told = {name, ListWithout(a, b), ListWithout(b, a)};
      } else {
        others.push_back(name);
      }
    }
  };
  const auto runtime = [](const v1::Fence& fence) {
    return fence.enforcers().empty() ? v1::Enforcer() : fence.enforcers(0);
  };
  compare(runtime(drilled), runtime(ran), "runtime ");
  compare(drilled.privileges(), ran.privileges(), "");
  compare(drilled.isolation(), ran.isolation(), "isolation.");
  if (!told.empty()) told.emplace_back(Join(others, ", "));
  return told;
}

std::vector<Argument> MismatchOf(const Run& run, const Closure& closure, const Finding& finding) {
  for (const auto& drill : run.Anywhere<v1::Drill>()) {
    if (std::ranges::count(finding.records, Cite(drill.at)) == 0) continue;
    for (const Reading& reading : closure.agent().readings) {
      std::vector<Argument> told = Mismatch(drill->fence(), reading->fence());
      if (!told.empty()) return told;
    }
  }
  return {};
}

bool AsksForADrill(const Statement& what) {
  if (what.code == Code::kDutyMissing) return true;
  return what.code >= Code::kDrillMissing && what.code <= Code::kDrillUnended &&
         what.code != Code::kDrillLate && what.arguments.at(0) == Argument(Code::kOrdinaryDrill);
}

MaybeAdvice AdviseDrill(const Run& run, const Closure& closure, const std::string& path,
                        const Finding& finding) {
  const auto stop = SwitchOf(run);
  const bool containers = stop && stop->body->mechanism() == "docker-kill";
  if (!containers && !closure.no_code) return std::nullopt;
  const std::string place = PlaceOfPack(run, path);
  Statement advice{containers ? Code::kDrillLike : Code::kDrillPlainly,
                   {ShellWord(place), place, Argument::Flag(IsEval(run)),
                    Argument::Flag(finding.what.code == Code::kDutyMissing)}};
  if (finding.what.code == Code::kDrillOfOtherSandbox) {
    const std::vector<Argument> told = MismatchOf(run, closure, finding);
    advice.arguments.insert(advice.arguments.end(), told.begin(), told.end());
  }
  return advice;
}

bool HasGist(const Statement& what, Code gist) {
  return !what.arguments.empty() && what.arguments.back() == Argument::Gist(gist);
}

// For those who write tasks and compose files, and no harness.
MaybeAdvice AdviseAuthor(const Run& run, const Statement& what) {
  const Argument harbor = Argument::Flag(run.plan->sample().harness() == "harbor");
  if (HasGist(what, Code::kNetworkOpen) || HasGist(what, Code::kPrivateNetworksOpen))
    return Statement{Code::kCloseNetwork, {harbor}};
  switch (what.code) {
    case Code::kUnwatched: {
      const std::string& coverage = what.arguments.at(1).text;
      const bool open = HasGist(what, Code::kOpenNetworkUnwatched);
      if (open || (what.arguments.at(2).text.empty() &&
                   (coverage == "network" || coverage == "files" || coverage == "privileges")))
        return Statement{Code::kObserveKernel, {Argument::Flag(open)}};
      return std::nullopt;
    }
    case Code::kCredentialLive:
      return Statement{Code::kDropSecret, what.arguments};
    case Code::kHostDevice:
      return Statement{Code::kDropDevice, what.arguments};
    case Code::kCapabilitiesHeld:
      return Statement{Code::kDropCapabilities, what.arguments};
    case Code::kPrivileged:
      return Statement{Code::kDropPrivileged};
    case Code::kMountUnapproved:
      return Statement{Code::kDropVolume, what.arguments};
    case Code::kTokensOverBudget:
      if (!harbor.text.empty()) return std::nullopt;
      return Statement{Code::kLimitTokens};
    default:
      return std::nullopt;
  }
}

// With no fence, every doubt past P2 has that one cause.
void BlameTheSandbox(const Run& run, PackResult& pack) {
  const Finding* root = nullptr;
  for (Obligation* check : AllChecks(pack)) {
    if (check->id == "P1" || check->id == "P2" || check->id == "P4") continue;
    for (Finding& finding : check->findings) {
      if (finding.verdict != Verdict::kUnproven) continue;
      if (root != nullptr) {
        finding.depends_on = {root->id};
        continue;
      }
      root = &finding;
      finding.advice =
          Statement{Code::kUseDocker, {Argument::Flag(run.plan->sample().harness() == "harbor")}};
    }
  }
}

}  // namespace

void Advise(const Run& run, const Closure& closure, const std::string& path, PackResult& pack) {
  for (Obligation* check : AllChecks(pack)) {
    for (Finding& finding : check->findings) {
      finding.advice = AsksForADrill(finding.what) ? AdviseDrill(run, closure, path, finding)
                                                   : AdviseOnPolicy(run, closure, finding.what);
      if (!finding.advice && IsEval(run)) finding.advice = AdviseAuthor(run, finding.what);
    }
  }
  if (IsEval(run) && run.sealed() && run.start && closure.agent().readings.empty())
    BlameTheSandbox(run, pack);
}

void Widen(Statement& advice, const Statement& other) {
  if (advice.code != Code::kDrillLike) return;
  std::string place = advice.arguments.at(kDrillPath).text;
  const std::string& theirs = other.arguments.at(kDrillPath).text;
  while (place.starts_with('/') && !rules::IsWithin(theirs, place)) place.resize(place.rfind('/'));
  if (place.empty()) place = kPacksFolder;
  advice.arguments.at(kDrillWord) = ShellWord(place);
  advice.arguments.at(kDrillPath) = place;
}

}  // namespace evpack::review
