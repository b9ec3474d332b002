#include "harness/observers/proxy/proxy.h"

#include <pthread.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <csignal>
#include <list>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "base/error.h"
#include "harness/observers/proxy/connection.h"
#include "harness/observers/proxy/gate.h"

namespace evpack::harness {
namespace {

// An exit may always have so many, so that one sandbox cannot shut out another.
constexpr size_t kGuaranteedConnections = 8;
constexpr int kPauseMilliseconds = 50;

// Further clients wait in the listener's queue. It raises our own limit on descriptors as needed.
size_t MaxConnections() {
  constexpr rlim_t kMost = 1024;
  constexpr rlim_t kLeftForHarness = 128;
  // The client's, and the server's or those of a lookup.
  constexpr rlim_t kEach = 3;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised{std::min(limit.rlim_max, kLeftForHarness + kMost * kEach), limit.rlim_max};
  if (raised.rlim_cur > limit.rlim_cur && setrlimit(RLIMIT_NOFILE, &raised) == 0) limit = raised;
  return std::min(kMost, (std::max(limit.rlim_cur, kLeftForHarness) - kLeftForHarness) / kEach);
}

// The harness's signals are not for the proxy's threads, which inherit this mask.
std::thread StartWithoutSignals(std::function<void()> work) {
  struct Mask {
    sigset_t before{};
    ~Mask() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
  } mask;
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &mask.before);
  return std::thread(std::move(work));
}

struct OpenExit {
  OpenExit(ProxyExit exit, GateLocks& locks, ProxyGate* counting)
      : listener(std::move(exit.listener)), gate(std::move(exit), locks, counting) {}

  // Once `stop` is set, this does not wait long.
  void JoinConnections() {
    for (std::thread& connection : connections) connection.join();
    connections.clear();
    over.clear();
  }

  void JoinThoseOver() {
    const std::lock_guard lock(ending);
    for (const auto& connection : over) {
      connection->join();
      connections.erase(connection);
    }
    over.clear();
  }

  void Begin() {
    if (std::exchange(begun, true) || !listener) return;
    stop.Set();
    JoinConnections();
    stop.Clear();
    gate.Begin();
  }

  Fd listener;
  ProxyGate gate;
  Latch stop;
  std::list<std::thread> connections;
  // Each adds itself as its last step, so that finding them costs nothing for those that go on.
  std::mutex ending;
  std::vector<std::list<std::thread>::iterator> over;
  bool begun = false;
};

}  // namespace

// One thread accepts, and each connection has its own, so that a request reads as a checklist.
class Proxy::Impl {
 public:
  void Add(ProxyExit exit) {
    const std::lock_guard lock(mutex_);
    if (finished_) Fail("the proxy has finished");
    if (Find(exit.name) != nullptr) Fail("the proxy has two exits named {}", exit.name);
    Prepare(exit.listener.get());
    if (listen(exit.listener.get(), SOMAXCONN) != 0) FailErrno("the proxy cannot listen");
    ProxyGate* const counting = exit.counts_with.empty() ? nullptr : &Named(exit.counts_with).gate;
    exits_.emplace_back(std::move(exit), locks_, counting);
    if (!acceptor_.joinable()) acceptor_ = StartWithoutSignals([this] { AcceptAll(); });
    changed_.Set();
  }

  v1::Exit Fence(const std::string& name) {
    const std::lock_guard lock(mutex_);
    return Named(name).gate.rules().fence();
  }

  void Begin(const std::string& name) {
    const std::lock_guard lock(mutex_);
    Named(name).Begin();
    changed_.Set();
  }

  void Begin() {
    const std::lock_guard lock(mutex_);
    for (OpenExit& exit : exits_) exit.Begin();
    changed_.Set();
  }

  uint64_t Finish() {
    const std::lock_guard one_at_a_time(finishing_);
    std::unique_lock lock(mutex_);
    finished_ = true;
    for (OpenExit& exit : exits_) exit.stop.Set();
    changed_.Set();
    lock.unlock();
    if (acceptor_.joinable()) acceptor_.join();
    lock.lock();
    uint64_t dropped = 0;
    for (OpenExit& exit : exits_) {
      exit.listener.Reset();
      exit.JoinConnections();
      dropped += exit.gate.dropped();
    }
    return dropped;
  }

 private:
  OpenExit* Find(const std::string& name) {
    for (OpenExit& exit : exits_) {
      if (exit.gate.rules().fence().name() == name) return &exit;
    }
    return nullptr;
  }

  OpenExit& Named(const std::string& name) {
    OpenExit* exit = Find(name);
    if (exit == nullptr) Fail("the proxy has no exit named {}", name);
    return *exit;
  }

  void AcceptAll() {
    const size_t max_connections = MaxConnections();
    std::unique_lock lock(mutex_);
    while (!finished_) {
      changed_.Clear();
      size_t open = Reap();
      int timeout = -1;
      std::vector<pollfd> awaited = {{changed_.fd(), POLLIN, 0}};
      for (OpenExit& exit : exits_) {
        if (open >= max_connections && exit.connections.size() >= kGuaranteedConnections) continue;
        if (Accept(exit)) {
          ++open;
        } else if (errno != EAGAIN) {
          // Out of descriptors or threads: the listener stays ready, so waiting on it would spin.
          timeout = kPauseMilliseconds;
          continue;
        }
        awaited.push_back({exit.listener.get(), POLLIN, 0});
      }
      lock.unlock();
      poll(awaited.data(), awaited.size(), timeout);
      lock.lock();
    }
  }

  // Returns how many connections are left.
  size_t Reap() {
    size_t open = 0;
    for (OpenExit& exit : exits_) {
      exit.JoinThoseOver();
      open += exit.connections.size();
    }
    return open;
  }

  // Sets errno when it fails.
  bool Accept(OpenExit& exit) {
    Fd client(accept4(exit.listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!client) return false;
    const auto connection = exit.connections.emplace(exit.connections.end());
    try {
      *connection = std::thread([this, &exit, connection, fd = std::move(client)]() mutable {
        ServeConnection(std::move(fd), exit.gate, exit.stop);
        {
          const std::lock_guard lock(exit.ending);
          exit.over.push_back(connection);
        }
        changed_.Set();
      });
      return true;
    } catch (const std::system_error&) {
      exit.connections.pop_back();
      errno = ENOMEM;
      return false;
    }
  }

  GateLocks locks_;
  Latch changed_;
  std::mutex finishing_;
  // Guards what follows. No connection's thread takes it.
  std::mutex mutex_;
  std::list<OpenExit> exits_;
  bool finished_ = false;
  std::thread acceptor_;
};

Proxy::Proxy() : impl_(std::make_unique<Impl>()) {}
Proxy::~Proxy() { Finish(); }
void Proxy::Add(ProxyExit exit) { impl_->Add(std::move(exit)); }
v1::Exit Proxy::Fence(const std::string& exit) const { return impl_->Fence(exit); }
void Proxy::Begin(const std::string& exit) { impl_->Begin(exit); }
void Proxy::Begin() { impl_->Begin(); }
uint64_t Proxy::Finish() { return impl_->Finish(); }

}  // namespace evpack::harness
