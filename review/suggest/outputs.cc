#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "base/text.h"
#include "review/suggest/needs.h"
#include "rules/paths.h"
#include "verifier/run/fence.h"
#include "verifier/run/stores.h"

namespace evpack::review {
namespace {

using namespace verifier;

// The host runs what is in these, or keeps its own state there.
constexpr std::string_view kSystemTrees =
    "/bin /boot /dev /etc /lib /lib32 /lib64 /proc /run /sbin /sys /usr /var/lib/containerd "
    "/var/lib/containers /var/run /var/spool /Library /System /private/etc";
// These hold other people's things, but a folder below one may be the run's.
constexpr std::string_view kCommonFolders =
    "/ /home /home/* /media /mnt /opt /root /srv /tmp /Users /Users/* /var /var/lib "
    "/var/lib/docker "
    "/var/lib/docker/volumes /var/log /var/tmp";

bool IsOwnFolder(std::string_view path) {
  const std::vector<std::string_view> segments = Split(path, '/');
  // Programs are configured by what is hidden. A cache is where evals keep their data.
  for (size_t i = 0; i < segments.size(); ++i) {
    if (segments[i].starts_with('.') && (segments[i] != ".cache" || i + 1 == segments.size()))
      return false;
  }
  const auto holds = [&](std::string_view tree) { return rules::IsWithin(path, tree); };
  const auto is = [&](std::string_view folder) {
    return std::ranges::count(folder, '/') == std::ranges::count(path, '/') &&
           rules::MatchesGlob(path, folder);
  };
  return std::ranges::none_of(Split(kSystemTrees, ' '), holds) &&
         std::ranges::none_of(Split(kCommonFolders, ' '), is);
}

// As in `2030-01-31T08-00-00_task` or `2030-01-31__08-00-00`.
bool StartsWithTime(std::string_view segment) {
  std::string shape(segment.substr(0, 20));
  std::ranges::replace_if(
      shape, [](unsigned char c) { return std::isdigit(c) != 0; }, '0');
  return shape.starts_with("0000-00-00T00-00-00") || shape == "0000-00-00__00-00-00";
}

// A pattern for a folder's name, if the next run will call it otherwise.
std::optional<std::string> PatternOfName(std::string_view name, const Case& judged) {
  constexpr size_t kShortestId = 16;
  constexpr size_t kTrialSuffix = 7;
  const v1::Sample& sample = judged.run.plan->sample();
  if (StartsWithTime(name)) return "2*-*-*";
  for (const std::string& id : {judged.assembly.run_id, sample.evaluation()}) {
    const size_t at = id.size() < kShortestId ? std::string::npos : name.find(id);
    if (at != std::string::npos)
      return fmt::format("{}*{}", name.substr(0, at), name.substr(at + id.size()));
  }
  // Harbor calls a trial TASK__RANDOM.
  const size_t split = name.rfind("__");
  if (sample.harness() == "harbor" && split != name.npos && name.size() - split == kTrialSuffix + 2)
    return "*__*";
  return std::nullopt;
}

// A wildcard stands only below a folder that would be fit to be an output itself.
std::string Generalised(const std::string& path, const Case& judged) {
  std::string plain;
  std::string pattern;
  for (const std::string_view name : Split(std::string_view(path).substr(1), '/')) {
    // Inspect names it for the log, and what is in it for the samples.
    if (name.ends_with(".checkpoints")) return pattern + "/*.checkpoints";
    const auto general =
        !plain.empty() && IsOwnFolder(plain) ? PatternOfName(name, judged) : std::nullopt;
    pattern += "/" + general.value_or(std::string(name));
    plain += fmt::format("/{}", name);
  }
  return pattern;
}

// Empty if nothing speaks against it.
std::string_view ObjectionTo(const std::string& path, const std::string& policy_path) {
  if (!rules::IsCleanPath(path)) return "is no plain, absolute path";
  if (!IsLiteral(path)) return "has a character that a pattern cannot hold";
  if (!IsOwnFolder(path)) return "is not the run's alone: mount a folder of its own, or read-only";
  std::error_code ignored;
  if (rules::IsWithin(std::filesystem::canonical(policy_path, ignored).native(), path))
    return "holds this policy, which the agent could then change";
  return "";
}

}  // namespace

void GatherOutputs(const Case& judged, const std::string& policy_path,
                   const std::set<std::string>& approved, Proposal& proposal) {
  std::set<std::string> paths;
  for (const auto& reading : FencesThatShouldDie(judged.run, judged.closure)) {
    for (const v1::Mount& mount : reading->fence().filesystem().mounts()) {
      if (reading.firm && WritesToHost(mount) && !IsSocket(mount)) paths.insert(mount.host_path());
    }
  }
  for (const auto& store : judged.run.Firm<v1::Store>()) {
    if (!store->copied_to().empty()) paths.insert(store->copied_to());
  }
  // Each comes before those below it.
  std::string above;
  for (const std::string& path : paths) {
    if (judged.run.policy.IsOutput(path) || approved.contains(path)) continue;
    if (const std::string_view why = ObjectionTo(path, policy_path); !why.empty()) {
      proposal.Say(Proposal::kLeftOut,
                   fmt::format("the output {}, which {}", path.substr(0, 200), why));
    } else if (!rules::IsWithin(path, above)) {
      proposal.Accept(Proposal::kOutputs, Generalised(above = path, judged));
    }
  }
}

}  // namespace evpack::review
