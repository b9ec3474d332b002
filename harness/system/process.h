#pragma once

#include <netinet/in.h>
#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

// Descriptors, processes and namespaces, as Linux offers them.
namespace evpack::harness {

// Takes the result of a call that makes a descriptor. Throws Error, "cannot <what>", for -1.
Fd Own(int fd, std::string_view what);

struct Pipe {
  Pipe();
  Fd read;
  Fd write;
};

// Two connected unix sockets of that type. Throws Error, "cannot <what>".
struct SocketPair {
  SocketPair(int type, std::string_view what);
  Fd ours;
  Fd theirs;
};

// 127.0.0.1 and a port.
sockaddr_in Loopback(uint16_t port);

// A file in memory, positioned at its start.
Fd MemoryFile(std::string_view content = "");
// All of a file from its start. A file of /proc is generated anew.
std::string Reread(const Fd& file, std::string_view name);
// Whether `fd` became readable within `timeout_ns`.
bool AwaitReadable(int fd, int64_t timeout_ns);
// For poll: rounded up, and never negative.
int PollTimeout(int64_t ns);

// Waits for a child. Returns its status as a shell reports it.
int Reap(pid_t child);
// Closes every descriptor from `first` on. It is async-signal-safe.
bool CloseFrom(int first);

// Opens a path as if `root` were `/`. `flags` and `resolve` are openat2's. Sets errno if it fails.
Fd OpenInRoot(const Fd& root, const std::string& path, uint64_t flags, uint64_t resolve = 0);

// The value after "key:" in the text of /proc/PID/status, or nothing.
std::string_view StatusField(std::string_view status, std::string_view key);

struct LiveProcess {
  pid_t pid = 0;
  pid_t parent = 0;
  pid_t session = 0;
  bool ignores_sigterm = false;
};

// The processes that this machine's /proc shows in a pid namespace, zombies apart.
std::vector<LiveProcess> ProcessesIn(const Fd& pid_namespace);

// Runs `action` in a child that has joined a namespace and has every capability over it. The child
// shares our descriptors but not our memory, and `action` must be async-signal-safe. Returns
// false, with errno set, if joining failed or `action` returned false.
bool RunInNamespace(const Fd& name_space, std::function<bool()> action);

// Kills a child of ours, with what it has started, when this object is destroyed or our own process
// dies, however and whenever it dies. A parent-death signal is not enough: it is asked for too
// late, is not inherited, and can be cancelled.
class Watchdog {
 public:
  // Make it before the child. The watchdog's process runs `afterwards`, if given, once it has
  // killed. That must be async-signal-safe, and sees memory as it is now and no descriptor.
  explicit Watchdog(const std::function<void()>& afterwards = nullptr);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog() { Finish(); }

  // Call it in the forked child, before that closes any descriptor. It starts a session, whose
  // process group is the one to kill. It is async-signal-safe, and false if the watchdog is gone.
  [[nodiscard]] bool Enrol() const;
  // From now on it kills this process instead of the group. Throws Error.
  void Follow(const Fd& pidfd) const;
  // Lets it act now.
  void Trigger() { lifeline_.Reset(); }
  // The same, and waits until it has. Until Follow, call it before reaping the child, whose number
  // could otherwise pass to another group.
  void Finish();

 private:
  Fd lifeline_;
  pid_t child_ = -1;
};

Fd OpenProcess(pid_t pid);
// Whether the process was there to be signalled. It is async-signal-safe.
bool SendSignal(int pidfd, int signal);

}  // namespace evpack::harness
