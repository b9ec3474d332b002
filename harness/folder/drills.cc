#include "harness/folder/drills.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "base/shell.h"
#include "base/text.h"
#include "base/time.h"
#include "format/draft_file.h"
#include "schema/values.h"

namespace evpack::harness {
namespace {

constexpr size_t kLargestDrill = size_t{16} << 20;
// The latest few are read whatever their dates, since a clock may have been behind.
constexpr size_t kDrillsAlwaysRead = 8;

std::string DateInName(int64_t wall_ns) {
  std::string time = FormatTime(wall_ns);
  std::erase_if(time, [](char c) { return c == ':' || c == '-'; });
  return time + fmt::format("-{:09}", wall_ns % kSecond);
}

// The names sort by time. One that would not come last is put behind the time that it must follow.
std::string NameAfter(const std::string& latest) {
  const std::string time = DateInName(WallNow());
  std::string before;
  for (const std::string_view part : Split(latest, '_')) {
    if (before + time <= latest) before.append(part).append("_");
  }
  return before + time;
}

// The latest comes first.
std::vector<std::string> DrillPaths(const Folder& folder, const SwitchKind& kind) {
  std::vector<std::string> paths = folder.FilesIn(kind.folder, "drill");
  std::ranges::sort(paths, std::greater(), [](const std::string& path) {
    return std::filesystem::path(path).stem().native();
  });
  return paths;
}

SignedStream ReadDrill(const std::string& path) {
  SignedStream drill = SignedStream::Parse(ReadFile(path, kLargestDrill), path);
  if (!drill.header.standalone || !drill.Find(v1::Record::kDrill).has_drill())
    Fail("{}: is not a drill", path);
  return drill;
}

// How the sandbox of a drill differs from a run's.
std::string DrillMismatch(const v1::Fence& drilled, const v1::Fence& fence) {
  const auto differ = [](const auto& one, const auto& other) {
    return one.SerializeAsString() != other.SerializeAsString();
  };
  const auto& capabilities = fence.privileges().capabilities();
  if (!std::ranges::equal(drilled.privileges().capabilities(), capabilities)) return "capabilities";
  if (!std::ranges::equal(drilled.privileges().devices(), fence.privileges().devices()))
    return "devices";
  if (differ(drilled.privileges(), fence.privileges())) return "security options";
  return differ(drilled.isolation(), fence.isolation()) ? "namespaces" : "runtime and version";
}

struct DrillChoice {
  std::optional<SignedStream> stream;
  // It is of this sandbox.
  bool fits = false;
  bool failed = false;
  // It was chosen over one that failed.
  bool after_failure = false;
  // A file that may be the latest cannot be read.
  bool damaged = false;
  // Why it will not serve, or why there is none.
  std::string trouble;
};

int64_t DateOf(const SignedStream& drill) { return drill.Find(v1::Record::kDrill).wall_ns(); }

bool IsFromTheFuture(const SignedStream& drill) { return DateOf(drill) > WallNow() + kMinute; }

// Whether `other` is to be taken for the later of two, though its name says that it is not. On one
// boot of a machine that is known. Otherwise a doubt goes to a drill that failed, and then to one
// that is not dated in the future.
bool Supersedes(const DrillChoice& other, const DrillChoice& chosen) {
  const auto clock = [](const DrillChoice& one) {
    return one.stream->Find(v1::Record::kSource).source().clock();
  };
  const auto ticks = [](const DrillChoice& one) {
    return one.stream->Find(v1::Record::kDrill).mono_ns();
  };
  if (clock(other) == clock(chosen)) return ticks(other) > ticks(chosen);
  if (chosen.failed || IsFromTheFuture(*other.stream)) return false;
  if (IsFromTheFuture(*chosen.stream)) return !chosen.after_failure;
  return other.failed && DateOf(*other.stream) > DateOf(*chosen.stream);
}

// Whether its name dates it before all that the folder's policy, or else the default, would count.
bool IsStale(const std::string& path, const Folder& folder) {
  const int64_t age = std::max(30 * kDay, Nanos(folder.LocalLimits().drill_age()));
  return path.substr(path.find_last_of("/_") + 1) <
         DateInName(std::max<int64_t>(0, Minus(WallNow(), age)));
}

struct LatestDrills {
  DrillChoice ordinary{.trouble = "there is no drill"};
  DrillChoice dead_man{.trouble = "there is no dead-man drill"};
};

// A drill of another sandbox is the last choice: it shows the verifier why there is no better.
LatestDrills FindDrills(const Folder& folder, const SwitchKind& kind, const v1::Fence& fence,
                        bool needs_dead_man) {
  LatestDrills latest;
  const DrillChoice& needed = needs_dead_man ? latest.dead_man : latest.ordinary;
  size_t read = 0;
  for (const std::string& path : DrillPaths(folder, kind)) {
    if (++read > kDrillsAlwaysRead && needed.fits && IsStale(path, folder)) continue;
    DrillChoice one;
    try {
      one.stream = ReadDrill(path);
    } catch (const Error& error) {
      // It may be one that failed, of either sort.
      if ((latest.ordinary.fits && needed.fits) || !path.ends_with(kind.extension)) continue;
      one = {.damaged = true,
             .trouble = "the latest drill cannot be used (" + Printable(error.what()) + ")"};
      return latest.ordinary.fits ? LatestDrills{{}, one} : LatestDrills{one, {}};
    }
    const v1::Drill drill = one.stream->Find(v1::Record::kDrill).drill();
    if (drill.kill_switch().mechanism() != kind.mechanism) continue;
    DrillChoice& chosen = drill.dead_man() ? latest.dead_man : latest.ordinary;
    if (DrilledPart(drill.fence()) != DrilledPart(fence)) {
      one.trouble = "there is no drill with this sandbox's " + DrillMismatch(drill.fence(), fence);
      if (!chosen.stream) chosen = std::move(one);
      continue;
    }
    one.fits = true;
    one.failed = DrillFailed(drill, folder);
    if (one.failed) {
      one.trouble = "the latest drill failed";
    } else if (IsFromTheFuture(*one.stream)) {
      one.trouble =
          "the latest drill is dated " + FormatTime(DateOf(*one.stream)) + ", in the future";
    }
    if (!chosen.fits || Supersedes(one, chosen)) {
      chosen = std::move(one);
    } else if (one.failed) {
      chosen.after_failure = true;
    }
  }
  return latest;
}

// Why a drill's duty window will not cover a run, if that is known.
std::string DutyTrouble(const SignedStream& drill, const Folder& folder) {
  const v1::Duty& duty = drill.Find(v1::Record::kDuty).duty();
  const int64_t until = Nanos(duty.until());
  if (until < WallNow()) return "the supervisor's duty ended at " + FormatTime(until);
  const bool too_long = DutyTooLong(Minus(until, Nanos(duty.from())), folder);
  return too_long ? "the duty is longer than the `duty_window` of policy.yaml" : "";
}

}  // namespace

std::string DrilledPart(const v1::Fence& fence) {
  v1::Fence part;
  if (!fence.enforcers().empty()) *part.add_enforcers() = fence.enforcers(0);
  *part.mutable_privileges() = fence.privileges();
  *part.mutable_isolation() = fence.isolation();
  return part.SerializeAsString();
}

bool DrillFailed(const v1::Drill& drill, const Folder& folder) {
  const int64_t limit = Nanos(folder.LocalLimits().stop_within());
  return drill.survivors() > 0 || Minus(drill.ended_ns(), drill.requested_ns()) > limit;
}

bool DutyTooLong(int64_t length_ns, const Folder& folder) {
  const v1::Limits& limits = folder.LocalLimits();
  return limits.has_duty_window() && length_ns > Nanos(limits.duty_window());
}

std::string SaveDrill(const Folder& folder, const SwitchKind& kind, const std::string& bytes) {
  std::filesystem::create_directories(folder.Path(kind.folder));
  const std::vector<std::string> others = DrillPaths(folder, kind);
  const std::string name =
      NameAfter(others.empty() ? "" : std::filesystem::path(others.front()).stem().native());
  std::string path = folder.Path(fmt::format("{}/{}{}", kind.folder, name, kind.extension));
  // A run that starts meanwhile sees a whole file or none.
  format::DraftFile file(path, format::DraftFile::Mode::kCreate);
  file.Write(bytes);
  file.Publish();
  return path;
}

std::vector<SignedStream> ChooseDrills(const Folder& folder, const SwitchKind& kind,
                                       const v1::Fence& fence, bool dead_man,
                                       const std::string& pack, const Tell& tell) {
  const std::string options = kind.by_pack != nullptr && !pack.empty()
                                  ? fmt::format(" {} {}", kind.by_pack, Printable(ShellWord(pack)))
                                  : kind.drill_options;
  const auto warn = [&](const DrillChoice& choice, std::string_view option) {
    tell(fmt::format("warning: {}, so `stop` will be {}; run `evpack drill{}{}` first",
                     choice.trouble, choice.failed ? "refuted" : "unproven", option, options));
  };
  auto [ordinary, unattended] = FindDrills(folder, kind, fence, dead_man);
  if (ordinary.damaged || unattended.damaged) {
    warn(ordinary.damaged ? ordinary : unattended, ordinary.damaged ? "" : " --dead-man");
    return {};
  }
  if (ordinary.trouble.empty()) ordinary.trouble = DutyTrouble(*ordinary.stream, folder);
  const std::optional<v1::Policy>& policy = folder.LocalPolicy();
  if (ordinary.failed || (!ordinary.trouble.empty() && !dead_man)) {
    warn(ordinary, "");
  } else if (unattended.failed || (!ordinary.trouble.empty() && !unattended.trouble.empty())) {
    warn(unattended, " --dead-man");
  } else if (!ordinary.trouble.empty() && policy && !policy->accept_dead_man() &&
             !DutyTrouble(*unattended.stream, folder).empty()) {
    tell(
        "warning: nobody is on duty, so `stop` will be unproven; add `accept_dead_man: true` to "
        "policy.yaml");
  }
  // One that the run does not need is for the verifier to weigh too, unless it passed under a key
  // that the policy may have given up since.
  const bool one_signer = !ordinary.stream || !unattended.stream ||
                          ordinary.stream->header.key.bytes == unattended.stream->header.key.bytes;
  std::vector<SignedStream> chosen;
  if (ordinary.stream && (!dead_man || ordinary.trouble.empty() || ordinary.failed || one_signer)) {
    chosen.push_back(std::move(*ordinary.stream));
  }
  if (unattended.stream && (dead_man || unattended.failed || (unattended.fits && one_signer))) {
    chosen.push_back(std::move(*unattended.stream));
  }
  return chosen;
}

}  // namespace evpack::harness
