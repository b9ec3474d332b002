#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/file.h"
#include "harness/observers/proxy/http.h"

namespace evpack::harness {

// One HTTP/1.1 request to a Docker engine and its answer, on a connection of their own. Each wait
// has a time limit. Everything here throws Error, and no message has any text of the answer.
class EngineCall {
 public:
  // Sends the request, and does not wait for the answer. `request` is a method and a target.
  EngineCall(std::string socket, std::string_view request, std::string_view body,
             std::string_view type);

  // Sends a request with no body if that can be done at once, and hangs up.
  static void SendAndForget(const std::string& socket, std::string_view request) noexcept;

  int fd() const { return connection_.get(); }

  // Call it once, and first. All that follows the head stays in the socket, where poll sees it.
  HttpHead AwaitHead();
  // All of the body, without chunk framing.
  std::string AwaitBody();
  // Appends as much of the body as has arrived, and never waits. Returns whether more may come.
  bool TakeBody(std::string& body);

 private:
  // Returns false, with errno set, if nothing arrived in time.
  bool ReceiveBody(std::string& body, int flags);
  [[noreturn]] void FailBrokenOff(std::string_view why) const;

  std::string socket_;
  Fd connection_;
  std::unique_ptr<HttpReader> reader_;
  // Received, but too little for the reader to use.
  std::string unread_;
};

}  // namespace evpack::harness
