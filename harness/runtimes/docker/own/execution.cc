#include "harness/runtimes/docker/own/execution.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <csignal>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/time.h"
#include "harness/system/process.h"

namespace evpack::harness {
namespace {

std::string CreateExecution(const DockerEngine& engine, const std::string& container,
                            const std::vector<std::string>& command,
                            const std::vector<std::string>& variables) {
  const nlohmann::json wish{{"Cmd", command},
                            {"Env", variables},
                            {"AttachStdin", true},
                            {"AttachStdout", true},
                            {"AttachStderr", true}};
  const std::string body = wish.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  return DockerEngine::TextAt(
      engine.CallForObject(fmt::format("POST /containers/{}/exec", container), body), "/Id");
}

}  // namespace

std::optional<OutputFrame> TakeFrame(std::string& stream) {
  constexpr size_t kHead = 8;
  if (stream.size() < kHead) return std::nullopt;
  size_t size = 0;
  for (size_t i = 4; i < kHead; ++i) size = size << 8 | static_cast<unsigned char>(stream[i]);
  if (stream.size() - kHead < size) return std::nullopt;
  OutputFrame frame{stream[0] != STDOUT_FILENO, stream.substr(kHead, size)};
  stream.erase(0, kHead + size);
  return frame;
}

Execution::Execution(const DockerEngine& engine, const std::string& container,
                     const std::vector<std::string>& command,
                     const std::vector<std::string>& variables)
    : engine_(engine),
      id_(CreateExecution(engine, container, command, variables)),
      call_(engine.Send(fmt::format("POST /exec/{}/start", id_), "{}")) {
  if (call_.AwaitHead().status > 200) Fail("the Docker engine refused to start the command");
  thread_ = std::thread([this] {
    // In the background, a read of the terminal then fails instead of suspending the recorder.
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    if (PassStreams()) AwaitStatus();
    ended_.Set();
  });
}

std::optional<int> Execution::Finish() {
  quit_.Set();
  if (thread_.joinable()) thread_.join();
  return status_;
}

bool Execution::PassStreams() {
  std::string input;
  std::string output;
  bool reading = true;
  std::array<char, 65536> buffer;
  while (true) {
    std::array<pollfd, 3> events{
        {{quit_.fd(), POLLIN, 0},
         {call_.fd(), static_cast<short>(input.empty() ? POLLIN : POLLIN | POLLOUT), 0},
         {reading && input.empty() ? STDIN_FILENO : -1, POLLIN, 0}}};
    poll(events.data(), events.size(), -1);
    if (events[0].revents != 0) return false;
    if (events[2].revents != 0) {
      const ssize_t got = read(STDIN_FILENO, buffer.data(), buffer.size());
      reading = got > 0 || (got < 0 && errno == EAGAIN);
      if (got > 0) input.assign(buffer.data(), static_cast<size_t>(got));
      if (!reading) shutdown(call_.fd(), SHUT_WR);
    }
    if (!input.empty()) {
      const ssize_t sent =
          send(call_.fd(), input.data(), input.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
      if (sent < 0 && errno != EAGAIN) reading = false;
      input.erase(0, reading ? static_cast<size_t>(std::max<ssize_t>(sent, 0)) : input.size());
    }
    const ssize_t got = recv(call_.fd(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (got < 0 && errno == EAGAIN) continue;
    if (got <= 0) return true;
    output.append(buffer.data(), static_cast<size_t>(got));
    while (const std::optional<OutputFrame> frame = TakeFrame(output)) {
      if (!Show(*frame)) return false;
    }
  }
}

// A pipe that has room takes PIPE_BUF bytes without waiting.
bool Execution::Show(const OutputFrame& frame) {
  const int to = frame.is_error ? STDERR_FILENO : STDOUT_FILENO;
  for (std::string_view left = frame.bytes; !left.empty();) {
    std::array<pollfd, 2> events{{{quit_.fd(), POLLIN, 0}, {to, POLLOUT, 0}}};
    poll(events.data(), events.size(), -1);
    if (events[0].revents != 0) return false;
    if (events[1].revents == 0) continue;
    const ssize_t wrote = write(to, left.data(), std::min<size_t>(left.size(), PIPE_BUF));
    if (wrote >= 0) {
      left.remove_prefix(static_cast<size_t>(wrote));
    } else if (errno == EPIPE) {
      // As the command would have ended, had it written there itself.
      status_ = 128 + SIGPIPE;
      return false;
    } else if (errno != EAGAIN) {
      break;
    }
  }
  return true;
}

void Execution::AwaitStatus() {
  try {
    do {
      const nlohmann::json about = engine_.CallForObject(fmt::format("GET /exec/{}/json", id_));
      const nlohmann::json& code = DockerEngine::At(about, "/ExitCode");
      if (DockerEngine::At(about, "/Running") == false && code.is_number_integer()) {
        status_ = code.get<int>();
      }
    } while (!status_ && !AwaitReadable(quit_.fd(), 10 * kMillisecond));
  } catch (const Error&) {
    return;  // The container or its engine is gone.
  }
}

}  // namespace evpack::harness
