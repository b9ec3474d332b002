#include "harness/runtimes/bubblewrap/cgroup.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <random>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "harness/runtimes/bubblewrap/mounts.h"
#include "harness/system/process.h"
#include "rules/paths.h"

namespace evpack::harness {
namespace {

// Together half a minute, which only a process that is stuck in the kernel outlasts.
constexpr int kRemovalTries = 15'000;
constexpr int kRemovalPauseMs = 2;

// These two are async-signal-safe.
Fd OpenKnob(const std::string& folder, const char* name, int flags) {
  const Fd at(open(folder.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  return Fd(at ? openat(at.get(), name, flags | O_CLOEXEC) : -1);
}

bool SetKnob(const std::string& folder, const char* name, std::string_view value) {
  const Fd knob = OpenKnob(folder, name, O_WRONLY);
  return knob && write(knob.get(), value.data(), value.size()) >= 0;
}

// Empty if it cannot be read.
std::string ReadKnob(const std::string& folder, const char* name) {
  try {
    return std::string(Trim(Reread(OpenToRead(folder + "/" + name), name)));
  } catch (const Error&) {
    return "";
  }
}

bool HasKnob(const std::string& folder, const char* name) {
  return static_cast<bool>(OpenKnob(folder, name, O_PATH));
}

// Nothing for "max".
std::optional<uint64_t> KnobNumber(const std::string& folder, const char* name) {
  const std::string text = ReadKnob(folder, name);
  uint64_t number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc()) return {};
  return number;
}

bool ListsWord(std::string_view list, char separator, std::string_view word) {
  return std::ranges::count(Split(list, separator), word) > 0;
}

// As many as one read lists. It is async-signal-safe.
void MoveMembers(const std::string& from, const std::string& to) {
  const Fd members = OpenKnob(from, "cgroup.procs", O_RDONLY);
  std::array<char, 4096> buffer;
  const ssize_t got = read(members.get(), buffer.data(), buffer.size());
  std::string_view rest(buffer.data(), static_cast<size_t>(std::max<ssize_t>(got, 0)));
  for (size_t end = 0; (end = rest.find('\n')) != rest.npos; rest.remove_prefix(end + 1)) {
    SetKnob(to, "cgroup.procs", rest.substr(0, end));
  }
}

bool IsUsOrOurOffspring(std::string pid) {
  while (!pid.empty() && pid != std::to_string(getpid())) {
    pid = std::string(StatusField(ReadKnob("/proc/" + pid, "status"), "PPid"));
  }
  return !pid.empty();
}

struct CgroupHome {
  std::string folder;
  bool unified = false;
};

// The cgroup that we are in, in the hierarchy that has `controller`; see cgroups(7).
std::optional<CgroupHome> HomeFor(std::string_view controller) {
  const std::string table = ReadKnob("/proc/self", "cgroup");
  std::string_view path;
  bool unified = true;
  for (const std::string_view line : Split(table, '\n')) {
    const auto fields = Split(line, ':');
    if (fields.size() < 3) continue;
    const bool named = ListsWord(fields[1], ',', controller);
    if (!named && !(unified && fields[1].empty())) continue;
    path = line.substr(fields[0].size() + fields[1].size() + 2);
    unified = !named;
  }
  if (!rules::IsCleanPath(path)) return std::nullopt;
  for (const std::string& folder : CgroupFolders(unified ? "" : controller, path)) {
    // Another mount may cover this one.
    if (!ListsWord(ReadKnob(folder, "cgroup.procs"), '\n', std::to_string(getpid()))) continue;
    if (unified && !ListsWord(ReadKnob(folder, "cgroup.controllers"), ' ', controller)) break;
    // Before Linux 5.11, this setting frees a child from its parent's limit.
    if (ReadKnob(folder, "memory.use_hierarchy") == "0") break;
    return CgroupHome{folder, unified};
  }
  return std::nullopt;
}

}  // namespace

Cgroup::Cgroup(const std::string& parent, const std::string& name, bool unified)
    : unified_(unified),
      parent_(parent),
      folder_(parent + "/" + name),
      aside_(folder_ + "-recorder") {}

std::vector<Cgroup> Cgroup::Choose(uint64_t memory, uint64_t processes) {
  std::vector<Cgroup> chosen;
  if (memory == 0 && processes == 0) return chosen;
  // Recorders in several pid namespaces may share a cgroup.
  const std::string name = fmt::format("evpack-{}-{:08x}", getpid(), std::random_device()());
  const auto add = [&](std::string_view controller, uint64_t Cgroup::*limit, uint64_t value) {
    const std::optional<CgroupHome> home = value > 0 ? HomeFor(controller) : std::nullopt;
    if (!home) return;
    if (chosen.empty() || chosen.back().parent_ != home->folder) {
      chosen.push_back(Cgroup(home->folder, name, home->unified));
    }
    chosen.back().*limit = value;
  };
  add("memory", &Cgroup::memory_, memory);
  add("pids", &Cgroup::processes_, processes);
  return chosen;
}

bool Cgroup::Enter(pid_t init) const {
  const bool entered = (!unified_ || EnableControllers()) && mkdir(folder_.c_str(), 0755) == 0 &&
                       SetLimits() && SetKnob(folder_, "cgroup.procs", std::to_string(init));
  if (!entered) Remove();
  return entered;
}

bool Cgroup::EnableControllers() const {
  // Only the machine's root has no type. It may hold processes, and is not ours to set up.
  if (!HasKnob(parent_, "cgroup.type")) return true;
  const std::string members = ReadKnob(parent_, "cgroup.procs");
  for (const std::string_view pid : Split(members, '\n')) {
    if (!IsUsOrOurOffspring(std::string(pid))) return false;
  }
  if (!ReadKnob(parent_, "cgroup.subtree_control").empty()) return false;
  if (mkdir(aside_.c_str(), 0755) != 0) return false;
  MoveMembers(parent_, aside_);
  return SetKnob(parent_, "cgroup.subtree_control",
                 fmt::format("{} {}", memory_ > 0 ? "+memory" : "", processes_ > 0 ? "+pids" : ""));
}

bool Cgroup::SetLimits() const {
  if (processes_ > 0 && !SetKnob(folder_, "pids.max", std::to_string(processes_))) return false;
  if (memory_ == 0) return true;
  const std::string bytes = std::to_string(memory_);
  // Version 2 limits swap by itself, and version 1 the sum. Neither may be accounted for.
  const char* const swap = unified_ ? "memory.swap.max" : "memory.memsw.limit_in_bytes";
  return SetKnob(folder_, unified_ ? "memory.max" : "memory.limit_in_bytes", bytes) &&
         (!HasKnob(folder_, swap) || SetKnob(folder_, swap, unified_ ? "0" : bytes));
}

std::optional<uint64_t> Cgroup::ReadMemory() const {
  if (memory_ == 0) return std::nullopt;
  if (!unified_) {
    const auto sum = KnobNumber(folder_, "memory.memsw.limit_in_bytes");
    return sum ? sum : KnobNumber(folder_, "memory.limit_in_bytes");
  }
  const auto resident = KnobNumber(folder_, "memory.max");
  if (!resident || !HasKnob(folder_, "memory.swap.max")) return resident;
  const auto swap = KnobNumber(folder_, "memory.swap.max");
  return swap ? std::optional(*resident + *swap) : std::nullopt;
}

std::optional<uint64_t> Cgroup::ReadProcesses() const {
  return processes_ > 0 ? KnobNumber(folder_, "pids.max") : std::nullopt;
}

void Cgroup::Remove() const {
  int tries = kRemovalTries;
  const auto stays = [&](const std::string& folder) {
    if (rmdir(folder.c_str()) == 0 || errno != EBUSY || --tries < 0) return false;
    poll(nullptr, 0, kRemovalPauseMs);
    return true;
  };
  while (stays(folder_)) continue;
  // A sandbox that would not die keeps its limits.
  if (tries < 0 || access(aside_.c_str(), F_OK) != 0) return;
  SetKnob(parent_, "cgroup.subtree_control", "-memory -pids");
  do {
    MoveMembers(aside_, parent_);
  } while (stays(aside_));
}

}  // namespace evpack::harness
