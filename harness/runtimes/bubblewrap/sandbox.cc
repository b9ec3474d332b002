#include "harness/runtimes/bubblewrap/sandbox.h"

#include <fcntl.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "harness/system/capabilities.h"

namespace evpack::harness {
namespace {

// Only a process that is stuck in the kernel outlasts SIGKILL this long.
constexpr int64_t kKillPatience = 30 * kSecond;

v1::Privileges PrivilegesIn(const std::string& status) {
  const auto mask = [&](std::string_view key) {
    return std::stoull(std::string(StatusField(status, key)), nullptr, 16);
  };
  v1::Privileges privileges;
  privileges.set_no_new_privileges(StatusField(status, "NoNewPrivs") == "1");
  privileges.set_syscall_filter(StatusField(status, "Seccomp") == "2");
  uint64_t held = mask("CapPrm") | mask("CapInh") | mask("CapAmb");
  if (!privileges.no_new_privileges()) held |= mask("CapBnd");
  privileges.set_privileged(held != 0 && !privileges.syscall_filter());
  for (const std::string& name : CapabilityNames(held)) privileges.add_capabilities(name);
  return privileges;
}

uint64_t NumberOf(const Fd& name_space) {
  struct stat about {};
  if (fstat(name_space.get(), &about) != 0) FailErrno("cannot identify a namespace");
  return about.st_ino;
}

bool IsOwn(const Fd& name_space, const std::string& kind) {
  return NumberOf(name_space) != NumberOf(OpenToRead("/proc/self/ns/" + kind));
}

void AddEnforcer(v1::Fence& fence, const std::string& name, const std::string& version) {
  v1::Enforcer& enforcer = *fence.add_enforcers();
  enforcer.set_name(name);
  enforcer.set_version(version);
}

const Spec& Checked(const Spec& spec) {
  const HiddenPaths hidden(spec.hidden);
  for (const Bind& bind : spec.binds) hidden.RefuseExposure(bind.source);
  return spec;
}

}  // namespace

Sandbox::Sandbox(const Spec& spec, Tracer::Sink activity)
    : streams_(spec.connected),
      tracer_(std::move(activity), spec.reading),
      limits_(spec),
      bubblewrap_(Checked(spec), tracer_, streams_.Take(), limits_.Tidying()) {
  ProtectDevices();
  limits_.Impose(init(), mount_, spec);
  interface_socket_ = Socket(AF_INET, SOCK_DGRAM);
  privileges_ = PrivilegesIn(Reread(OpenOfInit("status"), "status"));
  mounts_.emplace(init(), spec);
  if (limits_.any()) limits_.RefuseLoopholes(init(), ReadFence().filesystem());
}

Sandbox::~Sandbox() {
  Kill();
  // The sink may call Kill, so it must fall silent before any member goes.
  tracer_.Finish();
}

Fd Sandbox::OpenOfInit(std::string_view name) const {
  return OpenToRead(fmt::format("/proc/{}/{}", init(), name));
}

// The nodes in /dev are the host's own. Unless they are read-only, the agent can change their
// times, and their modes too if root started it. bwrap's --remount-ro would also disable them.
void Sandbox::ProtectDevices() const {
  const bool done = RunInNamespace(mount_, [] {
    // bwrap puts our terminal there.
    if (umount2("/dev/console", MNT_DETACH) == 0) unlink("/dev/console");
    for (const char* node :
         {"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}) {
      struct statvfs about {};
      if (statvfs(node, &about) != 0) return false;
      // The kernel refuses to lift a restriction that the host set.
      const auto kept = about.f_flag & (ST_NOSUID | ST_NODEV | ST_NOEXEC);
      if (mount("none", node, nullptr, MS_REMOUNT | MS_BIND | MS_RDONLY | kept, nullptr) != 0) {
        return false;
      }
    }
    return true;
  });
  if (!done) FailErrno("cannot confine the command: cannot make its devices read-only");
}

std::vector<Fd> Sandbox::Sockets(const std::vector<SocketKind>& kinds) const {
  return SocketsIn(network_, kinds);
}

v1::Network Sandbox::ReadNetwork() const {
  v1::Network network;
  const std::string table = Reread(interfaces_, "the sandbox's interfaces");
  for (const std::string_view line : Split(table, '\n')) {
    const size_t colon = line.find(':');
    if (colon == line.npos) continue;
    const std::string_view name = Trim(line.substr(0, colon));
    ifreq request{};
    name.copy(request.ifr_name, IFNAMSIZ - 1);
    // Some kernels put tunnel devices, which are down, into every namespace.
    const bool harmless =
        ioctl(interface_socket_.get(), SIOCGIFFLAGS, &request) == 0 &&
        ((request.ifr_flags & IFF_LOOPBACK) != 0 || (request.ifr_flags & IFF_UP) == 0);
    if (!harmless) network.add_unmodelled()->set_what(fmt::format("the interface {}", name));
  }
  return network;
}

v1::Fence Sandbox::ReadFence() {
  v1::Fence fence;
  *fence.mutable_network() = ReadNetwork();
  *fence.mutable_privileges() = privileges_;
  mounts_->Read(fence);
  limits_.Read(fence);
  v1::Isolation& isolation = *fence.mutable_isolation();
  isolation.set_pid(IsOwn(pid_, "pid"));
  isolation.set_network(IsOwn(network_, "net"));
  isolation.set_mount(IsOwn(mount_, "mnt"));
  isolation.set_ipc(IsOwn(ipc_, "ipc"));
  isolation.set_user(IsOwn(user_, "user"));
  utsname system{};
  uname(&system);
  AddEnforcer(fence, "bubblewrap", bubblewrap_.version());
  AddEnforcer(fence, "linux", Printable(system.release));
  return fence;
}

std::vector<std::string> Sandbox::ReadEnvironment() const {
  const std::string block = Reread(OpenOfInit("environ"), "the sandbox's environment");
  std::vector<std::string> variables;
  for (const std::string_view variable : Split(block, '\0')) {
    if (!variable.empty()) variables.emplace_back(variable);
  }
  return variables;
}

v1::FenceReading Sandbox::Reading(const std::string& subject) {
  v1::FenceReading reading;
  reading.set_subject(subject);
  reading.set_instance(fmt::format("pid:[{}]", NumberOf(pid_)));
  *reading.mutable_fence() = ReadFence();
  return reading;
}

void Sandbox::Release() {
  tracer_.Begin();
  bubblewrap_.Release();
}

bool Sandbox::CanKill() const { return SendSignal(bubblewrap_.pidfd().get(), 0); }

// When a pid namespace's init dies, the kernel kills every other process in it.
void Sandbox::Kill() const { SendSignal(bubblewrap_.pidfd().get(), SIGKILL); }

Sandbox::Ending Sandbox::Confirm() {
  if (ending_) return *ending_;
  Kill();
  Ending& ending = ending_.emplace(Ending{});
  if (AwaitReadable(ended(), kKillPatience)) ending.status = bubblewrap_.Wait();
  ending.survivors = static_cast<uint32_t>(Processes().size());
  tracer_.Finish();
  return ending;
}

}  // namespace evpack::harness
