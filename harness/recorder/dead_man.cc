#include "harness/recorder/dead_man.h"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/error.h"
#include "harness/system/process.h"

namespace evpack::harness {
namespace {

// Another's descriptor that stayed open here would keep it from seeing the recorder's death.
void CloseAllBut(const std::vector<int>& sorted) {
  int first = 0;
  for (const int kept : sorted) {
    if (kept > first) syscall(SYS_close_range, first, kept - 1, 0);
    first = kept + 1;
  }
  CloseFrom(first);
}

}  // namespace

DeadMan::DeadMan(int64_t wait_ns, const LastResort& resort) {
  SocketPair ends(SOCK_STREAM, "start the dead-man switch");
  line_ = std::move(ends.ours);
  const Fd& its = ends.theirs;
  std::vector<int> kept = resort.pidfds;
  kept.insert(kept.end(), resort.others.begin(), resort.others.end());
  kept.push_back(its.get());
  std::ranges::sort(kept);
  child_ = fork();
  if (child_ < 0) FailErrno("cannot start the dead-man switch");
  if (child_ > 0) return;

  // In a session of its own, it is not suspended or killed with our process group.
  setsid();
  CloseAllBut(kept);
  std::array<char, 64> food{};
  while (AwaitReadable(its.get(), wait_ns) && read(its.get(), food.data(), food.size()) > 0) {
  }
  send(its.get(), "!", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
  for (const int pidfd : resort.pidfds) SendSignal(pidfd, SIGKILL);
  for (const auto& call : resort.calls) call();
  _exit(0);
}

DeadMan::~DeadMan() {
  line_.Reset();
  kill(child_, SIGCONT);
  Reap(child_);
}

void DeadMan::Feed() const { send(line_.get(), ".", 1, MSG_NOSIGNAL | MSG_DONTWAIT); }

}  // namespace evpack::harness
