#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "harness/recorder/stop_path.h"
#include "harness/system/latch.h"

namespace evpack::harness {

// A thread that waits for every call to stop a run, and for nothing else: it touches no disk, no
// pipe and no signer. Its methods may be called from any other thread.
class KillSwitch {
 public:
  // One at a time is called. None may block, throw, or call the switch.
  struct Handlers {
    std::function<void(int number)> signal;
    std::function<void(StopSocket::Request)> request;
    std::function<void(const std::string& reason)> overdue;
  };

  // Make it before any thread, as for StopSignals. It listens at once, and serves from Serve on.
  KillSwitch(std::string socket, std::string description);
  ~KillSwitch() { Close(""); }

  const std::string& socket() const { return path_; }
  void Serve(Handlers handlers);
  // `overdue` is called once: when MonoNow passes this time, or when `fd` becomes readable.
  void SetDeadline(int64_t at_ns, std::string reason);
  void SetAlarm(int fd, std::string reason);

  // Handles all that has come by now.
  void Settle();
  // Goes the way that a stop would: by the socket's path, to the thread. Nothing if the socket is
  // gone, and otherwise whether it was answered.
  std::optional<bool> Ping() const;
  // Waits a while for the signed requests that were announced.
  void AwaitAnnounced();

  // Tells those who asked for a stop how it went.
  void Answer(const std::string& outcome);
  // For those who tire of waiting for Close, and ping.
  void SetStanding(const std::string& outcome);
  // Removes the socket, and ends the thread. All who have called get `outcome`, unless it is empty.
  void Close(const std::string& outcome);

 private:
  void Run();
  void SettleLocked();

  const StopSignals signals_;
  const std::string path_;
  const Latch changed_;

  std::mutex mutex_;
  std::condition_variable served_;
  std::optional<StopSocket> socket_;
  Handlers handlers_;
  int64_t deadline_ns_ = INT64_MAX;
  std::string deadline_reason_;
  int alarm_ = -1;
  std::string alarm_reason_;
  bool closing_ = false;

  std::thread thread_;
};

}  // namespace evpack::harness
