#include "harness/folder/drills.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "base/time.h"
#include "format/draft_file.h"
#include "schema/values.h"

namespace evpack::harness {
namespace {

constexpr size_t kLargestDrill = size_t{16} << 20;

// The names sort by time. One that would not come last is put behind the time that it must follow.
std::string NameAfter(const std::string& latest) {
  const int64_t now = WallNow();
  std::string time = FormatTime(now);
  std::erase_if(time, [](char c) { return c == ':' || c == '-'; });
  time += fmt::format("-{:09}", now % kSecond);
  std::string before;
  for (const std::string_view part : Split(latest, '_')) {
    if (before + time <= latest) before.append(part).append("_");
  }
  return before + time;
}

// The latest comes first.
std::vector<std::string> DrillPaths(const Folder& folder) {
  std::vector<std::string> paths = folder.FilesIn("drills", "drill");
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

// What S2 compares.
std::string DrilledPart(const v1::Fence& fence) {
  v1::Fence part;
  if (!fence.enforcers().empty()) *part.add_enforcers() = fence.enforcers(0);
  *part.mutable_privileges() = fence.privileges();
  *part.mutable_isolation() = fence.isolation();
  return part.SerializeAsString();
}

// Going by the folder's policy, or else by the default.
bool DrillFailed(const v1::Drill& drill, const Folder& folder) {
  const std::optional<v1::Policy>& policy = folder.LocalPolicy();
  const int64_t limit = policy ? Nanos(policy->limits().stop_within()) : 10 * kSecond;
  return drill.survivors() > 0 || Minus(drill.ended_ns(), drill.requested_ns()) > limit;
}

// Whether a clock that is never set shows it.
bool SurelyBefore(const SignedStream& one, const SignedStream& other) {
  const auto clock = [](const SignedStream& drill) {
    return drill.Find(v1::Record::kSource).source().clock();
  };
  return clock(one) == clock(other) &&
         one.Find(v1::Record::kDrill).mono_ns() < other.Find(v1::Record::kDrill).mono_ns();
}

struct DrillChoice {
  std::optional<SignedStream> stream;
  // Why it will not serve, or why there is none.
  std::string trouble;
};

// The latest drill of this sandbox. One that is dated in the future may be named so too, and gives
// way to any that may be later. One of another sandbox is the last choice: it shows the verifier
// why there is no better.
DrillChoice ChooseDrill(const Folder& folder, const SwitchKind& kind, const v1::Fence& fence,
                        bool dead_man) {
  DrillChoice last{.trouble = dead_man ? "there is no dead-man drill" : "there is no drill"};
  bool future = false;
  bool last_failed = false;
  for (const std::string& path : DrillPaths(folder)) {
    SignedStream stream;
    try {
      stream = ReadDrill(path);
    } catch (const Error& error) {
      if (!path.ends_with(kind.extension)) continue;
      return {.trouble = "the latest drill cannot be used (" + Printable(error.what()) + ")"};
    }
    const v1::Record record = stream.Find(v1::Record::kDrill);
    const v1::Drill& drill = record.drill();
    if (drill.kill_switch().mechanism() != kind.mechanism || drill.dead_man() != dead_man) continue;
    if (DrilledPart(drill.fence()) != DrilledPart(fence)) {
      if (last.stream) continue;
      last = {std::move(stream),
              "there is no drill with this sandbox's runtime, version and privileges"};
      continue;
    }
    if (future &&
        (last_failed ? !SurelyBefore(*last.stream, stream) : SurelyBefore(stream, *last.stream))) {
      continue;
    }
    DrillChoice choice{std::move(stream)};
    if (DrillFailed(drill, folder)) choice.trouble = "the latest drill failed";
    if (record.wall_ns() <= WallNow() + kMinute) return choice;
    // A failure is passed over only for a drill that is known to be later.
    last_failed = !choice.trouble.empty();
    last = {std::move(choice.stream),
            "the latest drill is dated " + FormatTime(record.wall_ns()) + ", in the future"};
    future = true;
  }
  return last;
}

}  // namespace

std::string SaveDrill(const Folder& folder, const SwitchKind& kind, const std::string& bytes) {
  std::filesystem::create_directories(folder.Path("drills"));
  const std::vector<std::string> others = DrillPaths(folder);
  const std::string name =
      NameAfter(others.empty() ? "" : std::filesystem::path(others.front()).stem().native());
  std::string path = folder.Path(fmt::format("drills/{}{}", name, kind.extension));
  // A run that starts meanwhile sees a whole file or none.
  format::DraftFile file(path, format::DraftFile::Mode::kCreate);
  file.Write(bytes);
  file.Publish();
  return path;
}

std::vector<SignedStream> ChooseDrills(const Folder& folder, const SwitchKind& kind,
                                       const v1::Fence& fence, bool dead_man, const Tell& tell) {
  const auto warn = [&](const std::string& why, std::string_view option) {
    tell(fmt::format("warning: {}, so `stop` will be unproven; run `evpack drill{}{}` first{}", why,
                     option, kind.drill_options, kind.drill_advice));
  };
  DrillChoice ordinary = ChooseDrill(folder, kind, fence, false);
  if (ordinary.trouble.empty()) {
    const int64_t until = Nanos(ordinary.stream->Find(v1::Record::kDuty).duty().until());
    if (until < WallNow()) ordinary.trouble = "the supervisor's duty ended at " + FormatTime(until);
  }
  std::vector<SignedStream> chosen;
  if (ordinary.stream) chosen.push_back(std::move(*ordinary.stream));
  if (!dead_man) {
    if (!ordinary.trouble.empty()) warn(ordinary.trouble, "");
    return chosen;
  }
  DrillChoice unattended = ChooseDrill(folder, kind, fence, true);
  if (unattended.stream) chosen.push_back(std::move(*unattended.stream));
  if (!ordinary.trouble.empty() && !unattended.trouble.empty()) {
    warn(unattended.trouble, " --dead-man");
  }
  return chosen;
}

}  // namespace evpack::harness
