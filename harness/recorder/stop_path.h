#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"

// The ways in which a stop request reaches a run: signals, and a socket for each live run.
namespace evpack::harness {

// Readies the process to hold a sandbox; make it before any thread. For the rest of the process's
// life, SIGINT, SIGTERM, SIGHUP and SIGQUIT come only through `fd`, and neither Ctrl-Z nor a broken
// pipe can take the kill switch away.
class StopSignals {
 public:
  StopSignals();

  int fd() const { return fd_.get(); }
  // The number of a signal that has come, or 0.
  int Take() const;

 private:
  Fd fd_;
};

std::string StopReasonFor(int signal);

// How the answer to a stop request starts when no process is left.
inline constexpr const char* kStopped = "stopped";

// One message to a run's socket, and its answer.
class StopCall {
 public:
  // Nothing if no run listens there.
  static std::optional<StopCall> Connect(const std::string& path);

  // Asks for the run's description, and stops nothing. Once its sandbox is torn down, a NUL and
  // the outcome follow.
  void Ping() const;
  // Stops the run, which then waits a while for the signed request to follow.
  void Announce(const std::string& reason) const;
  void Stop(const std::string& signed_stream) const;
  std::optional<std::string> AwaitAnswer(int64_t timeout_ns) const;
  pid_t Recorder() const;

 private:
  explicit StopCall(Fd socket) : socket_(std::move(socket)) {}

  Fd socket_;
};

// A run's end of the socket. It never waits for a caller. Destroying it removes the socket.
class StopSocket {
 public:
  struct Request {
    // A signed stream, or so it should be; or the reason for one that is announced.
    std::string bytes;
    bool announces = false;
  };

  // Pings are answered with `description`, which is not empty.
  StopSocket(std::string path, std::string description);
  StopSocket(const StopSocket&) = delete;
  StopSocket& operator=(const StopSocket&) = delete;
  ~StopSocket();

  const std::string& path() const { return path_; }
  // Readable when there is something to serve.
  int fd() const { return events_.get(); }
  // Answers pings and returns the stop requests that have come. Any other message is one, well
  // formed or not, since stopping is the safe side.
  std::vector<Request> Serve();
  bool ExpectsRequest() const { return !announced_.empty(); }
  // Tells everyone who asked for a stop how it went.
  void Answer(const std::string& outcome);
  // For the answers to pings from now on.
  void SetStanding(const std::string& outcome);
  // Removes the socket, and answers even those who have only just called.
  void AnswerEveryone(const std::string& outcome);

 private:
  bool Watch(const Fd& socket) const;
  void Hear(Fd caller, std::vector<Fd>& if_silent, std::vector<Request>& requests);

  std::string path_;
  std::string description_;
  Fd listener_;
  Fd events_;
  std::vector<Fd> silent_;
  std::vector<Fd> announced_;
  std::vector<Fd> waiting_;
  std::string standing_;
};

}  // namespace evpack::harness
