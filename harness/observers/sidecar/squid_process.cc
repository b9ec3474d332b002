#include "harness/observers/sidecar/squid_process.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "harness/system/process.h"

namespace evpack::harness {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kSquidStartPatience = 10 * kSecond;

// By its folder's descriptor, so that it never names a later process with the same number.
std::string ProcPath(const ContainerProcess& process, const std::string& name) {
  return fmt::format("/proc/self/fd/{}/{}", process.folder.get(), name);
}

std::map<int, std::string> DescriptorsOf(const ContainerProcess& process) {
  std::map<int, std::string> found;
  std::error_code error;
  for (fs::directory_iterator it(ProcPath(process, "fd"), error), end; !error && it != end;
       it.increment(error)) {
    std::error_code closed;
    const std::string target = fs::read_symlink(it->path(), closed);
    if (!closed) found[static_cast<int>(NumberIn(it->path().filename().native()))] = target;
  }
  return found;
}

std::optional<uint64_t> SocketInode(const std::string& target) {
  constexpr std::string_view kStart = "socket:[";
  if (!target.starts_with(kStart)) return std::nullopt;
  return NumberIn(target.substr(kStart.size(), target.size() - kStart.size() - 1));
}

std::string ProgramOf(const ContainerProcess& process) {
  std::error_code error;
  return fs::read_symlink(ProcPath(process, "exe"), error);
}

bool IsSquidProgram(const fs::path& program) {
  const std::string name = program.filename();
  return name == "squid" || name == "squid3" || name == "squid-gnutls" || name == "squid-openssl";
}

std::vector<ContainerProcess> SquidsIn(const Fd& pid_namespace) {
  std::vector<ContainerProcess> squids;
  for (const LiveProcess& live : ProcessesIn(pid_namespace)) {
    ContainerProcess process{.pid = live.pid};
    process.folder.Reset(open(fmt::format("/proc/{}", live.pid).c_str(), O_PATH | O_CLOEXEC));
    if (IsSquidProgram(ProgramOf(process))) squids.push_back(std::move(process));
  }
  return squids;
}

bool EngineListsSquid(const DockerEngine& engine, const std::string& id) {
  try {
    return engine.Call("GET /containers/" + id + "/top").find("squid") != std::string::npos;
  } catch (const Error&) {
    return false;  // Then nothing suggests that it is more than a relay.
  }
}

// Fills in who serves and where. Returns false if no Squid listens yet.
bool FindServer(std::vector<ContainerProcess> squids, SquidProcess& found) {
  const std::vector<SocketTable::Entry> tcp = found.sockets.Tcp();
  const std::vector<SocketTable::Entry> udp = found.sockets.Udp();
  std::set<uint64_t> theirs;
  for (ContainerProcess& squid : squids) {
    const size_t before = found.listeners.size();
    for (const auto& [descriptor, target] : DescriptorsOf(squid)) {
      const std::optional<uint64_t> inode = SocketInode(target);
      if (!inode) continue;
      theirs.insert(*inode);
      const auto entry = std::ranges::find(tcp, *inode, &SocketTable::Entry::inode);
      if (entry != tcp.end() && entry->listens) found.listeners.push_back(*entry);
    }
    if (found.listeners.size() == before) continue;
    if (before > 0) Fail("several Squid processes listen there; run one, with one worker");
    found.server = std::move(squid);
  }
  if (found.listeners.empty()) return false;
  for (const auto* table : {&tcp, &udp}) {
    for (const SocketTable::Entry& entry : *table) {
      if (!entry.IsExposed()) continue;
      if (!theirs.contains(entry.inode)) {
        Fail("something other than Squid listens on its {} port {}; bind that to 127.0.0.1",
             table == &tcp ? "TCP" : "UDP", entry.port);
      }
      found.exposed.insert(entry.inode);
    }
  }
  return true;
}

// The fields of /proc/PID/stat from the third, which is the state.
std::vector<std::string> StatOf(const ContainerProcess& process) {
  const std::string text = process.Read("stat");
  const auto columns = ColumnsOf(std::string_view(text).substr(text.rfind(')') + 1));
  return {columns.begin(), columns.end()};
}

int64_t NanosOfStamp(const statx_timestamp& stamp) {
  return stamp.tv_sec * kSecond + stamp.tv_nsec;
}

}  // namespace

std::optional<SquidProcess> SquidProcess::In(const DockerEngine& engine, const std::string& id) {
  const auto inspected = engine.FindContainer(id);
  std::optional<ContainerProcess> first =
      inspected ? ContainerProcess::Of(*inspected) : std::nullopt;
  const Fd pid_namespace = first ? first->Open("ns/pid") : Fd();
  if (!pid_namespace || geteuid() != 0) {
    if (!EngineListsSquid(engine, id)) return std::nullopt;
    Fail("only root, on the engine's own machine, can see what listens beside its Squid");
  }
  SocketTable sockets(*first);
  SquidProcess found{.container = id, .first = *std::move(first), .sockets = std::move(sockets)};
  for (const int64_t until = MonoNow() + kSquidStartPatience;;
       AwaitReadable(-1, 20 * kMillisecond)) {
    std::vector<ContainerProcess> squids = SquidsIn(pid_namespace);
    if (squids.empty()) {
      if (!EngineListsSquid(engine, id)) return std::nullopt;
      Fail("no Squid process can be seen there; start the run when it listens");
    }
    if (FindServer(std::move(squids), found)) break;
    if (MonoNow() > until) Fail("its Squid does not listen; start the run when it does");
  }
  found.pidfd = OpenProcess(found.server.pid);
  for (const auto& [descriptor, inode] : found.TcpSockets()) {
    if (found.Borrow(descriptor, inode)) return found;
  }
  FailErrno("cannot take hold of its Squid's sockets, which needs Linux 5.6 and CAP_SYS_PTRACE");
}

std::map<int, std::string> SquidProcess::Descriptors() const { return DescriptorsOf(server); }

std::map<int, uint64_t> SquidProcess::TcpSockets() const {
  std::map<int, uint64_t> found;
  for (const auto& [descriptor, target] : Descriptors()) {
    const std::optional<uint64_t> inode = SocketInode(target);
    if (!inode) continue;
    std::array<char, 32> protocol{};
    const std::string path = ProcPath(server, fmt::format("fd/{}", descriptor));
    // One that cannot be asked is taken for TCP.
    if (getxattr(path.c_str(), "system.sockprotoname", protocol.data(), protocol.size() - 1) < 0 ||
        std::string_view(protocol.data()).starts_with("TCP")) {
      found[descriptor] = *inode;
    }
  }
  return found;
}

Fd SquidProcess::Borrow(int descriptor, uint64_t inode) const {
  Fd copy(static_cast<int>(syscall(SYS_pidfd_getfd, pidfd.get(), descriptor, 0)));
  struct stat about {};
  if (copy && (fstat(copy.get(), &about) != 0 || about.st_ino != inode)) copy.Reset();
  return copy;
}

bool SquidProcess::IsIdle() const {
  const std::vector<std::string> fields = StatOf(server);
  // It also sleeps while a log's pipe is full. It gives up its descriptors before their sockets
  // close.
  return !fields.empty() && fields.front() == "S" &&
         server.Read("wchan").find("pipe") == std::string::npos && !Descriptors().empty();
}

std::string SquidProcess::ConfigPath() const {
  // Squid's options that take a value. That of `-m` can only follow at once.
  constexpr std::string_view kValued = "adfklnu";
  const std::string line = server.Read("cmdline");
  const std::vector<std::string_view> words = Split(line, '\0');
  std::string path;
  for (size_t i = 1; i < words.size(); ++i) {
    if (!words[i].starts_with('-') || words[i].starts_with("--")) continue;
    const size_t at = words[i].find_first_of(kValued);
    if (at == std::string_view::npos || words[i].find('m') < at) continue;
    const char option = words[i][at];
    std::string_view value = words[i].substr(at + 1);
    if (value.empty() && i + 1 < words.size()) value = words[++i];
    if (option == 'f') path = value;
  }
  // The default is compiled in, and this is every distribution's.
  if (path.empty() && ProgramOf(server).starts_with("/usr/sbin/")) path = "/etc/squid/squid.conf";
  if (!path.starts_with('/'))
    Fail("its configuration is not known; start Squid with -f /FULL/PATH");
  return path;
}

// A script may write the configuration and then become Squid, so the start of the process is too
// early. Squid makes its shared memory as soon as it has read the files.
int64_t SquidProcess::ConfiguredAt() const {
  constexpr size_t kStartTime = 19;
  const std::vector<std::string> fields = StatOf(server);
  if (fields.size() <= kStartTime) Fail("its Squid has exited");
  const auto ticks = static_cast<int64_t>(NumberIn(fields[kStartTime]));
  const int64_t started = WallNow() - MonoNow() + ticks * (kSecond / sysconf(_SC_CLK_TCK));
  for (const auto& [descriptor, target] : Descriptors()) {
    if (!target.ends_with("-cf__metadata.shm")) continue;
    struct statx about {};
    const std::string path = ProcPath(server, fmt::format("fd/{}", descriptor));
    if (statx(AT_FDCWD, path.c_str(), 0, STATX_BTIME | STATX_ATIME, &about) != 0) continue;
    const bool born = (about.stx_mask & STATX_BTIME) != 0;
    return std::max(started, NanosOfStamp(born ? about.stx_btime : about.stx_atime));
  }
  return started;
}

}  // namespace evpack::harness
