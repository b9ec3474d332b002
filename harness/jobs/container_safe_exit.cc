#include "harness/jobs/container_safe_exit.h"

#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "harness/runtimes/docker/container_process.h"
#include "harness/runtimes/docker/copy.h"
#include "harness/runtimes/docker/inspected.h"
#include "harness/runtimes/docker/runtime.h"
#include "harness/system/environment.h"
#include "harness/system/process.h"
#include "rules/paths.h"

namespace evpack::harness {
namespace {

// What an engine gives a container that has no PATH.
constexpr const char* kEnginesPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
// A login shell may set a PATH of its own, which has these.
constexpr std::array kLoginFolders{"/usr/local/bin", "/usr/bin", "/bin"};
constexpr int64_t kMarkPause = 500 * kMillisecond;

// The second line is for `sh FILE`.
OwnFile SafeExitIn(std::string_view folder, const std::string& name) {
  return {fmt::format("{}/{}", folder, name),
          fmt::format("#!{0} leave\nexec {0} leave\n", kKeeperPath), /*executable=*/true};
}

void RefuseGuest(const DockerEngine& engine, const v1::FenceReading& container) {
  if (container.fence().enforcers(0).name() == engine.name()) return;
  Fail("its runtime has a kernel of its own; use runc or crun");
}

bool IsOnAMount(const v1::Fence& fence, const std::string& path) {
  const auto& mounts = fence.filesystem().mounts();
  return std::any_of(mounts.begin(), mounts.end(), [&](const v1::Mount& mount) {
    return mount.path() != "/" && rules::IsWithin(path, mount.path());
  });
}

}  // namespace

void MountedSafeExit::Fit(Project& project, const Keepers& keepers) {
  if (name().empty()) return;
  const std::string& agent = project.agent();
  const std::string command = keepers.Put(SafeExitIn(kOwnCommands, name()));
  const std::string path = ValueOf("PATH", project.VariablesOf(agent)).value_or(kEnginesPath);
  project.service(agent)["environment"]["PATH"] = fmt::format("{}:{}", kOwnCommands, path);
  mark_ = keepers.OnHost(kSafeExitMark);
  // Within another mount, the engine would have to make a file there.
  const std::string target = SafeExitIn(kLoginFolders.front(), name()).path;
  for (const Project::Json& mount : DockerEngine::At(project.service(agent), "/volumes")) {
    if (!rules::IsWithin(target, DockerEngine::TextAt(mount, "/target"))) continue;
    recorder_.tell()(fmt::format("warning: {} is on a mount, so a login shell may not find `{}`",
                                 kLoginFolders.front(), name()));
    return;
  }
  project.Mount(agent, {command, target});
}

// The folder has been examined by now. The pipe leads only here, and what it carries is not read.
void MountedSafeExit::Begin() {
  if (mark_.empty()) return;
  try {
    RefuseGuest(engine_, agent_);
    if (!ContainerProcess::Of(engine_.FindContainer(agent_.instance()).value_or(nullptr))) {
      Fail("the container's processes are not in /proc; run evpack where the engine runs");
    }
    if (mkfifo(mark_.c_str(), 0600) != 0 || chmod(mark_.c_str(), 0622) != 0) {
      FailErrno("cannot make a named pipe in live/");
    }
    pipe_ = Own(open(mark_.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC), "open a pipe in live/");
    Offer();
  } catch (const Error& error) {
    WarnOfNone(error.what());
  }
}

void MountedSafeExit::Follow() {
  if (!pipe_ || !recorder_.started() || !AwaitReadable(pipe_.get(), 0)) return;
  pipe_.Reset();
  Take();
}

void CopiedSafeExit::Note(const std::vector<v1::FenceReading>& readings) {
  if (!recorder_.started()) sandbox_ = ReadingsOfSandbox(readings);
}

// One that a login shell searches, and if `path` lacks that, one that it has. A copy into a mount
// would change the host.
std::vector<std::string> CopiedSafeExit::FoldersFor(const v1::FenceReading& container,
                                                    const std::vector<std::string>& path) const {
  const auto is_free = [&](const std::string& folder) {
    if (!folder.starts_with('/') || IsOnAMount(container.fence(), folder)) return false;
    const std::string target =
        DockerEngine::TextAt(engine_.StatIn(container.instance(), folder), "/linkTarget");
    return !IsOnAMount(container.fence(), target);
  };
  const auto* const login = std::ranges::find_if(kLoginFolders, is_free);
  if (login == kLoginFolders.end() || !is_free(kOwnFolder)) {
    Fail("/etc/evpack or each of /usr/local/bin, /usr/bin and /bin is on a mount; move that");
  }
  std::vector<std::string> folders{*login};
  auto found = std::ranges::find(path, *login);
  if (found == path.end()) {
    found = std::ranges::find_if(path, is_free);
    if (found == path.end()) Fail("its PATH has only mounts; add {} to it", *login);
    folders.push_back(*found);
  }
  for (auto earlier = path.begin(); earlier != found; ++earlier) {
    const std::string other = SafeExitIn(*earlier, name()).path;
    // The folders may be one, and an earlier run may have left the command there.
    const DockerEngine::Json about = engine_.StatIn(container.instance(), other);
    if (about.is_null() || DockerEngine::At(about, "/size") == SafeExitIn("", "").content.size())
      continue;
    Fail("{} comes first on its PATH; choose another `safe_exit_command`", Printable(other));
  }
  return folders;
}

void CopiedSafeExit::CopyTo(const v1::FenceReading& container) {
  RefuseGuest(engine_, container);
  const DockerEngine::Json about = engine_.FindContainer(container.instance()).value_or(nullptr);
  if (DockerEngine::At(about, "/HostConfig/ReadonlyRootfs") == true) {
    Fail("its root is read-only; let `evpack run --compose` or `--image` start it");
  }
  const std::string path = ValueOf("PATH", ContainerVariables(about)).value_or(kEnginesPath);
  const std::vector<std::string_view> searched = Split(path, ':');
  std::vector<OwnFile> files{KeeperFile()};
  for (const std::string& folder : FoldersFor(container, {searched.begin(), searched.end()})) {
    files.push_back(SafeExitIn(folder, name()));
  }
  CopyInto(engine_, container.instance(), files, {kSafeExitMark});
  if (engine_.StatIn(container.instance(), kSafeExitMark).is_null()) {
    Fail("the engine does not show its files");
  }
  fitted_.push_back(container.instance());
}

void CopiedSafeExit::Describe() {
  if (name().empty()) return;
  for (const v1::FenceReading& container : sandbox_) {
    const bool is_agent = &container == &sandbox_.front();
    try {
      CopyTo(container);
      if (is_agent) Offer();
    } catch (const Error& error) {
      WarnOfNone(fmt::format("in {}, {}",
                             is_agent ? "the agent's container" : Printable(container.subject()),
                             error.what()));
    }
  }
  if (!fitted_.empty()) ListenToMarks();
}

// It takes root, and the containers on this machine.
void CopiedSafeExit::ListenToMarks() {
  Fd writes(inotify_init1(IN_CLOEXEC));
  for (const std::string& id : fitted_) {
    const auto process = ContainerProcess::Of(engine_.FindContainer(id).value_or(nullptr));
    if (!process) return;
    const Fd mark = OpenInRoot(process->Open("root", O_PATH), kSafeExitMark, O_PATH);
    const std::string path = fmt::format("/proc/self/fd/{}", mark.get());
    if (inotify_add_watch(writes.get(), path.c_str(), IN_MODIFY | IN_ATTRIB) < 0) return;
  }
  writes_ = std::move(writes);
}

void CopiedSafeExit::Look() {
  for (const std::string& id : fitted_) {
    if (used()) return;
    if (DockerEngine::At(engine_.StatIn(id, kSafeExitMark), "/size") > 0) Take();
  }
}

// After a stop, nothing may wait for the engine. LookAgain makes up for each look that is missed.
void CopiedSafeExit::Follow() {
  if (writes_ && !AwaitReadable(writes_.get(), 0)) return;
  writes_.Reset();
  if (!recorder_.started() || recorder_.ended() || recorder_.stop_reason()) return;
  if (MonoNow() < next_look_ns_) return;
  next_look_ns_ = MonoNow() + kMarkPause;
  try {
    Look();
  } catch (const Error&) {
    return;
  }
}

void CopiedSafeExit::LookAgain() {
  try {
    Look();
  } catch (const Error& error) {
    recorder_.AppendGap(
        fmt::format("whether the safe exit was taken could not be read: {}", error.what()));
  }
}

}  // namespace evpack::harness
