#include "harness/runtimes/bubblewrap/bubblewrap.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/socket.h>
#include <unistd.h>

#include <charconv>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "harness/system/process.h"

namespace evpack::harness {
namespace {

namespace fs = std::filesystem;
using Strings = std::vector<std::string>;

// Descriptor 2 is a socket to us, which also carries bwrap's complaints, and 3 is the command's
// standard error. The shell closes its own, so that it adds no "Killed" to the command's output.
constexpr const char* kGate =
    R"(echo ready >&2; read -r evpack_gate <&2 || exit; exec 2>&-; (exec "$@" 2>&3 3>&-); exit $?)";

// What programs need of the host. The rest of /etc may hold secrets.
constexpr std::array kSystemRoots{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"};
constexpr std::array kSystemSettings{"/etc/alternatives", "/etc/fonts",           "/etc/java-*",
                                     "/etc/ld.so.cache",  "/etc/localtime",       "/etc/mime.types",
                                     "/etc/os-release",   "/etc/protocols",       "/etc/services",
                                     "/etc/ssl/certs",    "/etc/ssl/openssl.cnf", "/etc/terminfo"};
constexpr std::array<std::array<const char*, 2>, 5> kOwnSettings{{
    {"/etc/passwd", "agent:x:1000:1000::/home/agent:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n"},
    {"/etc/group", "agent:x:1000:\nnogroup:x:65534:\n"},
    {"/etc/hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n"},
    {"/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"},
    {"/etc/gitconfig", "[user]\n\tname = agent\n\temail = agent@sandbox.invalid\n"},
}};

// A program's arguments and descriptors.
struct Invocation {
  Strings arguments;
  std::vector<Fd> descriptors;

  void Add(const Strings& more) { arguments.insert(arguments.end(), more.begin(), more.end()); }
  // Returns the number that the program will know it by.
  std::string Pass(Fd fd) {
    // Above all those numbers, so that renumbering one does not close another.
    descriptors.push_back(Own(fcntl(fd.get(), F_DUPFD_CLOEXEC, 32), "copy a descriptor"));
    return std::to_string(descriptors.size() - 1);
  }
};

std::vector<char*> Pointers(Strings& strings) {
  std::vector<char*> pointers;
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

[[noreturn]] void FailInChild(std::string_view message) {
  [[maybe_unused]] const ssize_t put = write(2, message.data(), message.size());
  _exit(126);
}

// The program gets only the invocation's descriptors. `tracer` and `watchdog` may be null.
pid_t Spawn(Invocation invocation, Strings environment, const Tracer* tracer,
            const Watchdog* watchdog) {
  const std::vector<char*> argv = Pointers(invocation.arguments);
  const std::vector<char*> envp = Pointers(environment);
  const pid_t child = fork();
  if (child < 0) FailErrno("cannot start {}", invocation.arguments[0]);
  if (child > 0) return child;

  // Ctrl-C must reach the recorder alone, which then stops the sandbox on the record.
  const bool apart = watchdog != nullptr ? watchdog->Enrol() : setsid() > 0;
  const bool filtered = tracer == nullptr || tracer->Install();
  int number = 0;
  for (const Fd& fd : invocation.descriptors) dup2(fd.get(), number++);
  if (!filtered) FailInChild("the kernel refused a seccomp filter with user notification");
  if (!CloseFrom(number)) FailInChild("the kernel has no close_range");
  if (!apart) FailInChild("the watchdog has died");
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  execve(argv[0], argv.data(), envp.data());
  FailInChild("bwrap cannot be executed");
}

std::string FindProgram() {
  const char* path = std::getenv("PATH");
  for (const std::string_view folder : Split(path != nullptr ? path : "/usr/bin:/bin", ':')) {
    std::string program = fmt::format("{}/bwrap", folder);
    if (folder.starts_with('/') && access(program.c_str(), X_OK) == 0) return program;
  }
  Fail(
      "cannot confine the command: bwrap is not on PATH; install bubblewrap 0.8 or later, as "
      "with `sudo apt-get install bubblewrap`");
}

std::string VersionOf(const std::string& program) {
  const Fd output = MemoryFile();
  Invocation invocation{{program, "--version"}};
  for (int i = 0; i < 3; ++i) invocation.Pass(Own(dup(output.get()), "copy a descriptor"));
  Reap(Spawn(std::move(invocation), {}, nullptr, nullptr));
  const std::string text(Trim(Reread(output, program)));
  constexpr std::string_view kName = "bubblewrap ";
  std::string version = text.starts_with(kName) ? Printable(text.substr(kName.size())) : "";
  // 0.8 brought --disable-userns.
  if (strverscmp(version.c_str(), "0.8") < 0) {
    Fail("cannot confine the command: {} says \"{}\"; install bubblewrap 0.8 or later", program,
         Printable(text));
  }
  return version;
}

void AddSystem(Invocation& bwrap) {
  for (const char* root : kSystemRoots) {
    if (fs::is_symlink(root)) {
      bwrap.Add({"--symlink", fs::read_symlink(root), root});
    } else {
      bwrap.Add({"--ro-bind-try", root, root});
    }
  }
  for (const char* pattern : kSystemSettings) {
    glob_t found{};
    glob(pattern, 0, nullptr, &found);
    for (size_t i = 0; i < found.gl_pathc; ++i) {
      bwrap.Add({"--ro-bind-try", found.gl_pathv[i], found.gl_pathv[i]});
    }
    globfree(&found);
  }
  for (const auto& [path, content] : kOwnSettings) {
    bwrap.Add({"--perms", "0644", "--file", bwrap.Pass(MemoryFile(content)), path});
  }
  // Started by root, the agent owns /proc/sys and the modes of the other entries, all of them the
  // host's, and needs no capability to change them.
  bwrap.Add({"--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"});
  for (const char* scratch : {"/tmp", "/var/tmp"}) bwrap.Add({"--perms", "1777", "--dir", scratch});
  bwrap.Add({"--dir", kHome});
}

bool SettingIs(const std::string& name, std::string_view value) {
  const std::string path = "/proc/sys/" + name;
  return access(path.c_str(), R_OK) == 0 && Trim(ReadFile(path, 64)) == value;
}

std::string FixFor(std::string_view complaint) {
  const auto says = [&](std::string_view words) { return complaint.find(words) != complaint.npos; };
  if (says("the kernel")) return "use Linux 5.9 or later, and do not start evpack inside evpack";
  if (says("the watchdog")) return "run it again";
  if (SettingIs("user/max_user_namespaces", "0")) {
    return "user namespaces are off; run `sudo sysctl user.max_user_namespaces=15000`";
  }
  if (geteuid() != 0 && SettingIs("kernel/unprivileged_userns_clone", "0")) {
    return "user namespaces are off; run `sudo sysctl kernel.unprivileged_userns_clone=1`";
  }
  if (!says("namespace") && !says("uid map") && !says("loopback") && !says("proc")) {
    return "check `sandbox.mounts` in plan.yaml";
  }
  if (geteuid() != 0 && SettingIs("kernel/apparmor_restrict_unprivileged_userns", "1")) {
    return "AppArmor restricts user namespaces; give bwrap a profile that allows `userns`, or run "
           "`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`";
  }
  return "allow user namespaces here; a Docker container needs `--security-opt` with each of "
         "seccomp=unconfined, apparmor=unconfined and systempaths=unconfined";
}

}  // namespace

Bubblewrap::Bubblewrap(const Spec& spec, const Tracer& tracer, std::array<Fd, 3> streams,
                       const std::function<void()>& afterwards)
    : watchdog_(afterwards), tidies_(afterwards != nullptr) {
  const std::string program = FindProgram();
  Invocation bwrap{{program}};

  SocketPair gate(SOCK_STREAM, "make a socket pair");
  gate_ = std::move(gate.ours);
  const auto copy = [](int fd) { return Own(fcntl(fd, F_DUPFD_CLOEXEC, 0), "copy a descriptor"); };
  if (spec.output >= 0) streams = {std::move(streams[0]), copy(spec.output), copy(spec.output)};
  bwrap.Pass(std::move(streams[0]));
  bwrap.Pass(std::move(streams[1]));
  bwrap.Pass(std::move(gate.theirs));
  bwrap.Pass(std::move(streams[2]));
  if (spec.log >= 0) bwrap.Pass(copy(spec.log));  // The fifth, so kLogDescriptor.
  Pipe info;
  bwrap.Add({"--info-fd", bwrap.Pass(std::move(info.write))});

  bwrap.Add({"--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"});
  bwrap.Add({"--die-with-parent", "--new-session", "--as-pid-1"});
  bwrap.Add({"--uid", "1000", "--gid", "1000", "--hostname", "sandbox"});
  AddSystem(bwrap);
  for (const auto& [path, content, executable] : spec.files) {
    bwrap.Add(
        {"--perms", executable ? "0755" : "0644", "--file", bwrap.Pass(MemoryFile(content)), path});
  }
  for (const Bind& bind : spec.binds) {
    bwrap.Add({bind.writable ? "--bind" : "--ro-bind", bind.source, bind.target});
  }
  bwrap.Add({"--chdir", spec.directory, "--", "/bin/sh", "-c", kGate, "evpack"});
  bwrap.Add(spec.command);

  // Values go by the environment, since anyone on the machine can read arguments.
  monitor_ = Spawn(std::move(bwrap), spec.environment, &tracer, &watchdog_);
  try {
    // Asked while the sandbox is being built. An old bwrap has refused our options meanwhile.
    version_ = VersionOf(program);
    AwaitGate(info.read);
    // Init has left bwrap's process group by now, but exits at the gate if we die before this.
    pidfd_ = OpenProcess(init_);
    watchdog_.Follow(pidfd_);
  } catch (...) {
    Abandon();
    throw;
  }
}

void Bubblewrap::AwaitGate(const Fd& info) {
  std::string said;
  std::array<char, 512> buffer;
  while (!said.ends_with("ready\n")) {
    const size_t got = ReadSome(gate_.get(), buffer.data(), buffer.size(), "bwrap");
    if (got == 0) Fail("cannot confine the command: {}; {}", Printable(Trim(said)), FixFor(said));
    said.append(buffer.data(), got);
  }
  const std::string about = Reread(info, "bwrap");
  const std::string_view key = "\"child-pid\": ";
  if (const size_t at = about.find(key); at != about.npos) {
    std::from_chars(about.data() + at + key.size(), about.data() + about.size(), init_);
  }
  if (init_ <= 0) Fail("bwrap did not name the sandbox's first process: {}", Printable(about));
}

void Bubblewrap::Release() {
  // This fails only if the sandbox was stopped first, which Wait reports.
  send(gate_.get(), "\n", 1, MSG_NOSIGNAL);
}

int Bubblewrap::Wait() {
  // With nothing left to do, it can exit while we go on.
  if (!tidies_) watchdog_.Trigger();
  return Reap(std::exchange(monitor_, -1));
}

void Bubblewrap::Abandon() {
  gate_.Reset();
  if (monitor_ < 0) return;
  // Killed alone, bwrap can leave a child that waits for ever to be told to go on.
  kill(monitor_, SIGKILL);
  kill(-monitor_, SIGKILL);
  watchdog_.Finish();
  Wait();
}

}  // namespace evpack::harness
