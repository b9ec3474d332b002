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
    "/bin /boot /dev /etc /lib /lib32 /lib64 /proc /run /sbin /sys /usr /home/*/bin /root/bin "
    "/var/lib/containerd /var/lib/containers /var/lib/docker/containers /var/lib/docker/overlay2 "
    "/var/run /var/spool /Library /System /Users/*/Library /private/etc";
// These hold other people's things, but a folder below one may be the run's.
constexpr std::string_view kCommonFolders =
    "/ /home /home/* /media /mnt /opt /root /srv /tmp /Users /Users/* /var /var/lib "
    "/var/lib/docker /var/lib/docker/volumes /var/log /var/tmp";

bool IsOwnFolder(std::string_view path) {
  const std::vector<std::string_view> segments = Split(path, '/');
  // Programs are configured by what is hidden. A cache is where evals keep their data.
  for (size_t i = 0; i < segments.size(); ++i) {
    if (segments[i].starts_with('.') && (segments[i] != ".cache" || i + 1 == segments.size()))
      return false;
  }
  const auto holds = [&](std::string_view tree) { return rules::IsWithinPattern(path, tree); };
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

// Harbor's folders are JOBS/JOB/TASK__RANDOM, and a separate verifier's id starts with the last.
bool IsTrial(std::string_view name, const v1::Sample& sample) {
  return sample.harness() == "harbor" && name.find("__") != name.npos &&
         sample.id().starts_with(name);
}

// A pattern for a folder's name, if the next run will call it otherwise.
std::optional<std::string> PatternOfName(std::string_view name, std::string_view next,
                                         const Case& judged) {
  constexpr size_t kShortestId = 16;
  const v1::Sample& sample = judged.run.plan->sample();
  if (IsTrial(name, sample)) return "*__*";
  if (IsTrial(next, sample)) return "*";
  if (StartsWithTime(name)) return "2*-*-*";
  for (const std::string& id : {judged.assembly.run_id, sample.evaluation()}) {
    const size_t at = id.size() < kShortestId ? std::string::npos : name.find(id);
    if (at != std::string::npos)
      return fmt::format("{}*{}", name.substr(0, at), name.substr(at + id.size()));
  }
  return std::nullopt;
}

// A wildcard stands only below a folder that would be fit to be an output itself.
std::string Generalised(const std::string& path, const Case& judged) {
  const std::vector<std::string_view> names = Split(path, '/');
  std::string plain;
  std::string pattern;
  for (size_t i = 1; i < names.size(); ++i) {
    const std::string_view next = i + 1 < names.size() ? names[i + 1] : "";
    const auto general =
        i > 1 && IsOwnFolder(plain) ? PatternOfName(names[i], next, judged) : std::nullopt;
    pattern += "/" + general.value_or(std::string(names[i]));
    plain += fmt::format("/{}", names[i]);
  }
  return pattern;
}

// Empty if nothing speaks against it.
std::string_view ObjectionTo(const std::string& path, const std::string& policy_path) {
  if (!rules::IsCleanPath(path))
    return "is no plain, absolute path on the host; use a local folder";
  if (!IsLiteral(path)) return "has a character that a pattern cannot hold";
  if (!IsOwnFolder(path)) return "is not the run's alone: mount a folder of its own, or read-only";
  std::error_code ignored;
  if (rules::IsWithin(std::filesystem::canonical(policy_path, ignored).native(), path))
    return "holds this policy, which the agent could then change";
  const std::filesystem::path folder =
      std::filesystem::canonical(policy_path, ignored).parent_path();
  for (const char* name : {"keys", "drills", "drills-no-sandbox", "live", "packs", "stopped"}) {
    if (rules::IsWithin(path, (folder / name).native()))
      return "is where evpack keeps its own files";
  }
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
  std::vector<std::string_view> accepted;
  for (const std::string& path : paths) {
    if (judged.run.policy.IsOutput(path) || approved.contains(path)) continue;
    const auto holds = [&](std::string_view above) { return rules::IsWithin(path, above); };
    if (const std::string_view why = ObjectionTo(path, policy_path); !why.empty()) {
      proposal.Say(Proposal::kLeftOut,
                   fmt::format("the output {}, which {}", path.substr(0, 200), why));
    } else if (std::ranges::none_of(accepted, holds)) {
      accepted.emplace_back(path);
      proposal.Accept(Proposal::kOutputs, Generalised(path, judged));
    }
  }
}

}  // namespace evpack::review
