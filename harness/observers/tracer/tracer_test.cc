#include "harness/observers/tracer/tracer.h"

#include <gtest/gtest.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <map>

#include "base/error.h"
#include "base/file.h"
#include "schema/values.h"

namespace evpack::harness {
namespace {

using Lines = std::vector<std::string>;

// Programs are named by their line of descent, as in `sh>git`.
struct Trace {
  void Add(const v1::Record& record) {
    if (record.has_process()) {
      const v1::Process& process = record.process();
      const std::string name = process.program().substr(process.program().rfind('/') + 1);
      EXPECT_FALSE(names.contains(process.id()));
      names[process.id()] = process.parent() == 0 ? name : names.at(process.parent()) + ">" + name;
      programs.push_back(names[process.id()]);
    } else if (record.has_file_write()) {
      const v1::FileWrite& write = record.file_write();
      EXPECT_EQ(write.outcome(), v1::OUTCOME_ATTEMPTED);
      writes.push_back(EnumName(write.operation()) + " " + write.path());
      writers[write.path()] = names.at(write.process());
    } else if (record.has_request()) {
      const v1::Request& request = record.request();
      EXPECT_EQ(request.outcome(), v1::OUTCOME_BLOCKED);
      requests.push_back(
          fmt::format("{} {} {}", EnumName(request.protocol()), request.host(), request.port()));
    } else {
      EXPECT_EQ(record.privilege_attempt().outcome(), v1::OUTCOME_BLOCKED);
      privileges.push_back(record.privilege_attempt().operation());
    }
  }

  std::map<uint64_t, std::string> names;
  std::map<std::string, std::string> writers;
  Lines programs, writes, requests, privileges;
  uint64_t dropped = 0;
  int status = -1;
};

// Runs the command in a sandbox with its own network namespace, and nothing of the host to write.
Trace Traced(
    const Lines& command, const Tracer::Sink& also = [](v1::Record&) {}) {
  std::array<int, 2> built{};
  std::array<int, 2> release{};
  EXPECT_EQ(pipe(built.data()), 0);
  EXPECT_EQ(pipe(release.data()), 0);
  const std::string script = fmt::format(
      "exec bwrap --unshare-all --unshare-user --cap-drop ALL --die-with-parent --new-session "
      "--ro-bind /usr /usr --ro-bind-try /bin /bin --ro-bind-try /lib /lib "
      "--ro-bind-try /lib64 /lib64 --ro-bind-try /etc/alternatives /etc/alternatives "
      "--proc /proc --dev /dev --tmpfs /tmp --tmpfs /w --chdir /w --clearenv "
      "--setenv PATH /absent:/usr/bin:/bin --setenv PYTHONDONTWRITEBYTECODE 1 "
      "--info-fd {} --block-fd {} \"$@\"",
      built[1], release[0]);
  std::vector<const char*> argv{"sh", "-c", script.c_str(), "sh"};
  for (const std::string& word : command) argv.push_back(word.c_str());
  argv.push_back(nullptr);

  Trace trace;
  Tracer tracer([&](v1::Record& record) {
    trace.Add(record);
    also(record);
  });
  const pid_t child = fork();
  if (child == 0) {
    if (tracer.Install()) execv("/bin/sh", const_cast<char* const*>(argv.data()));
    _exit(126);
  }
  close(built[1]);
  const std::array<Fd, 3> ends{Fd(built[0]), Fd(release[0]), Fd(release[1])};
  char byte = 0;
  EXPECT_EQ(read(built[0], &byte, 1), 1);
  tracer.Begin();
  WriteAll(release[1], "x", "pipe");
  waitpid(child, &trace.status, 0);
  trace.dropped = tracer.Finish();
  return trace;
}

Trace Succeeding(const Lines& command) {
  Trace trace = Traced(command);
  EXPECT_EQ(trace.status, 0);
  EXPECT_EQ(trace.dropped, 0);
  return trace;
}

Trace Shell(const std::string& script) { return Succeeding({"sh", "-ec", script}); }

Trace Python(const std::string& script) {
  return Succeeding({"python3", "-c", R"(
import ctypes, os, socket, threading, time
from errno import *
libc = ctypes.CDLL(None, use_errno=True)
def refused(error, result):
    assert (result, ctypes.get_errno()) == (-1, error), (result, ctypes.get_errno())
def raises(error, call, *args):
    try: call(*args)
    except OSError as e: assert e.errno == error, e
    else: assert False, call
)" + script});
}

TEST(Tracer, GivesEachProgramItsParent) {
  EXPECT_EQ(Shell("(env true; :); (sh -c 'exec sleep 0'); exec cat /dev/null").programs,
            (Lines{"sh", "sh>env", "sh>env>true", "sh>sh", "sh>sh>sleep", "sh>cat"}));
}

TEST(Tracer, FailedExecIsNoProcess) {
  const Trace trace = Shell("env absent 2>/dev/null || :; : >a; ./a 2>/dev/null || :");
  EXPECT_EQ(trace.programs, (Lines{"sh", "sh>env"}));
}

TEST(Tracer, OrphanKeepsTheProgramThatForkedIt) {
  const Trace trace = Shell(R"(python3 -c '
import os, time
if os.fork() == 0:
    while os.getppid() != 1: time.sleep(0.001)
    os.execvp("true", ["true"])
' | { read -r end || :; })");
  EXPECT_EQ(trace.programs, (Lines{"sh", "sh>python3", "sh>python3>true"}));
}

TEST(Tracer, ForkKeepsItsProgramWhenItsParentBecomesAnother) {
  const Trace trace = Python(R"(
out, back = os.pipe(), os.pipe()
if os.fork() == 0:
    os.close(out[1]); os.read(out[0], 1); open("late", "w"); os._exit(0)
os.dup2(back[0], 0)
os.execvp("cat", ["cat"]))");
  EXPECT_EQ(trace.writers.at("/w/late"), "python3");
}

TEST(Tracer, FollowsThreadsAndAnExecFromOne) {
  const Trace trace = Python(R"(
threading.Thread(target=lambda: (open("a", "w"), os.execvp("mkdir", ["mkdir", "b"]))).start()
time.sleep(60))");
  EXPECT_EQ(trace.programs, (Lines{"python3", "python3>mkdir"}));
  EXPECT_EQ(trace.writers.at("/w/a"), "python3");
  EXPECT_EQ(trace.writers.at("/w/b"), "python3>mkdir");
}

TEST(Tracer, SeesAProgramRepeatItselfWithoutAddressRandomisation) {
  EXPECT_EQ(Shell(R"(echo '[ $N = 2 ] || N=2 exec sh s' >s; N=1 setarch -R sh s)").programs,
            (Lines{"sh", "sh>setarch", "sh>setarch>sh", "sh>setarch>sh>sh"}));
}

TEST(Tracer, RecordsEachKindOfWriteWithACleanPath) {
  const Trace trace = Python(R"(
os.mkdir("d"); d = os.open("d", os.O_RDONLY)
f = os.open(b"..//./\xff", os.O_CREAT, dir_fd=d)
os.fchmod(f, 0o600); open(f"/proc/self/fd/{f}", "w"); os.truncate(b"\xff", 0)
os.link(b"\xff", "hard", dst_dir_fd=d); os.symlink("x", "soft"); os.mkfifo("fifo")
os.chdir("d"); os.rename("hard", "/w/new"); os.unlink("../new")
socket.socket(socket.AF_UNIX).bind("socket")
raises(EROFS, open, "/usr/a", "w")
open("/dev/null", "w"); open("/usr/bin/env"); os.openpty()
refused(EFAULT, libc.mkdir(None, 0)); refused(EBADF, libc.mkdirat(99, b"a", 0)))");
  EXPECT_EQ(trace.writes,
            (Lines{"make_directory /w/d", "write /w/\xff", "change_mode /w/\xff", "write /w/\xff",
                   "write /w/\xff", "link /w/d/hard", "link /w/soft", "write /w/fifo",
                   "rename /w/new", "remove /w/new", "write /w/d/socket", "write /usr/a"}));
}

TEST(Tracer, SeesIntoAnUndumpableProcess) {
  const Trace trace = Python(R"(
libc.prctl(4, 0, 0, 0, 0)
os.mkdir("a"); os.mkdir("b", dir_fd=os.open("a", os.O_RDONLY)); os.execvp("true", ["true"]))");
  EXPECT_EQ(trace.writes, (Lines{"make_directory /w/a", "make_directory /w/a/b"}));
  EXPECT_EQ(trace.programs, (Lines{"python3", "python3>true"}));
}

TEST(Tracer, CountsAWriteWhosePathItCannotName) {
  const Trace trace = Traced(
      {"python3", "-c", "import os\nfor _ in range(18): os.mkdir('d' * 255); os.chdir('d' * 255)"});
  EXPECT_EQ(trace.status, 0);
  EXPECT_GT(trace.dropped, 0);
  EXPECT_EQ(trace.writes.size() + trace.dropped, 18);
}

TEST(Tracer, CountsWhatTheSinkRefuses) {
  const Trace trace = Traced({"mkdir", "a"}, [](v1::Record&) { Fail("the disk is full"); });
  EXPECT_EQ(trace.status, 0);
  EXPECT_EQ(trace.dropped, 2);
}

TEST(Tracer, BlocksAndRecordsWhatIsNotLoopback) {
  const Trace trace = Python(R"(
udp = socket.socket(type=socket.SOCK_DGRAM)
raises(ENETUNREACH, socket.socket().connect, ("192.0.2.1", 443))
raises(ENETUNREACH, socket.socket(socket.AF_INET6).connect, ("2001:db8::1", 80))
raises(ENETUNREACH, udp.sendto, b"x", ("192.0.2.2", 7))
raises(ENETUNREACH, udp.sendmsg, [b"x"], [], 0, ("192.0.2.3", 9))
server = socket.create_server(("127.0.0.1", 0))
socket.create_connection(server.getsockname()).sendmsg([b"x"])
assert server.accept()[0].recv(1) == b"x")");
  EXPECT_EQ(trace.requests, (Lines{"tcp 192.0.2.1 443", "tcp 2001:db8::1 80", "udp 192.0.2.2 7",
                                   "udp 192.0.2.3 9"}));
}

TEST(Tracer, NamesALookupThatNoResolverAnswers) {
  for (const std::string family : {"0", "socket.AF_INET"}) {
    const Trace trace =
        Python("raises(socket.EAI_AGAIN, socket.getaddrinfo, 'a.example', 80, " + family + ")");
    ASSERT_FALSE(trace.requests.empty());
    EXPECT_EQ(trace.requests.front(), "dns a.example 53");
  }
}

TEST(Tracer, RefusesAndRecordsPrivilegeAttempts) {
  const Trace trace = Python(fmt::format(R"(
os.setuid(os.getuid()); os.setresgid(-1, os.getgid(), -1)
raises(EPERM, os.setuid, os.getuid() + 1); raises(EPERM, os.chroot, "/w")
refused(EPERM, libc.mount(b"none", b"/w", b"tmpfs", 0, None))
refused(EPERM, libc.unshare(0x10000000))
refused(EPERM, libc.syscall({}, -1)); refused(EPERM, libc.syscall({}, 1, 8, None)))",
                                         SYS_keyctl, SYS_seccomp));
  EXPECT_EQ(trace.privileges,
            (Lines{"setuid", "chroot", "mount", "unshare", "keyctl", "seccomp_listener"}));
}

TEST(Tracer, FilterRefusesWhatNamespacesDoNotConfine) {
  const Trace trace = Python(fmt::format(R"(
import fcntl, termios
raises(EAFNOSUPPORT, socket.socket, socket.AF_VSOCK)
refused(ENOSYS, libc.syscall({}, 0, None))
raises(EPERM, fcntl.ioctl, os.open("/dev/null", os.O_RDONLY), termios.TIOCSTI, b"x")
socket.socket(socket.AF_NETLINK, socket.SOCK_RAW))",
                                         SYS_io_uring_setup));
  EXPECT_EQ(trace.privileges, Lines{});
}

#ifdef __x86_64__
TEST(Tracer, X32CallEndsTheProcess) {
  const Trace trace =
      Traced({"python3", "-c", "import ctypes; ctypes.CDLL(None).syscall(0x40000000 + 39)"});
  EXPECT_EQ(WEXITSTATUS(trace.status), 128 + SIGSYS);
}
#endif

TEST(Tracer, OrdinaryToolsRaiseNoAlarm) {
  const Trace trace = Shell(R"(
git init -q .; printf 'a:\n\ttouch a\n' >Makefile; make -s; git add .
git -c user.name=a -c user.email=a@example.com commit -qm a; tar cf - a | tar xf - -C /tmp
python3 -c 'import subprocess; subprocess.run(["true"], check=True)'
if command -v gdb >/dev/null; then gdb -nx -batch -ex run true 2>&1 | grep -q 'exited normally'; fi)");
  EXPECT_EQ(trace.privileges, Lines{});
  EXPECT_EQ(trace.requests, Lines{});
  EXPECT_EQ(trace.writers.at("/w/a"), "sh>make>touch");
}

TEST(Tracer, FinishesWithoutEverBeingInstalled) {
  EXPECT_EQ(Tracer([](v1::Record&) { ADD_FAILURE(); }).Finish(), 0);
}

}  // namespace
}  // namespace evpack::harness
