#include "harness/runtimes/docker/engine_call.h"

// As in the proxy's http.cc, with which this shares Beast's inline functions.
#define BOOST_DISABLE_ASSERTS

#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/write.hpp>
#include <sstream>

#include "base/error.h"
#include "base/text.h"
#include "harness/system/process.h"

namespace evpack::harness {
namespace {

constexpr timeval kEnginePatience{.tv_sec = 30};

std::string EngineRequestHead(std::string_view request, size_t length, std::string_view type) {
  using boost::beast::http::field;
  const size_t space = request.find(' ');
  boost::beast::http::request<boost::beast::http::empty_body> head;
  head.method_string(std::string(request.substr(0, space)));
  head.target(std::string(request.substr(space + 1)));
  head.set(field::host, "docker");
  head.set(field::content_type, std::string(type));
  head.content_length(length);
  head.keep_alive(false);
  std::ostringstream text;
  text << head.base();
  return text.str();
}

// With a time limit, a call on a socket is interrupted even by a stop and a continue.
template <typename Call>
auto DespiteInterruptions(Call call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

Fd ConnectToEngine(const std::string& path, int flags) {
  Fd connection = Own(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0), "make a socket");
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(connection.get(), SOL_SOCKET, option, &kEnginePatience, sizeof kEnginePatience);
  }
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.copy(address.sun_path, sizeof address.sun_path - 1) < path.size()) {
    Fail("{}: the path is too long for a socket", Printable(path));
  }
  const auto reach = [&] {
    return connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address);
  };
  if (DespiteInterruptions(reach) != 0) {
    FailErrno("{}: cannot reach the Docker engine", Printable(path));
  }
  return connection;
}

// The engine may refuse before it has read everything, and its answer then says why.
void OfferToEngine(const Fd& connection, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = DespiteInterruptions(
        [&] { return send(connection.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL); });
    if (sent <= 0) return;
    bytes.remove_prefix(static_cast<size_t>(sent));
  }
}

}  // namespace

EngineCall::EngineCall(std::string socket, std::string_view request, std::string_view body,
                       std::string_view type)
    : socket_(std::move(socket)),
      connection_(ConnectToEngine(socket_, 0)),
      reader_(HttpReader::For(request.starts_with("HEAD ") ? HttpReader::Kind::kResponseToHead
                                                           : HttpReader::Kind::kResponse)) {
  OfferToEngine(connection_, EngineRequestHead(request, body.size(), type).append(body));
}

void EngineCall::SendAndForget(const std::string& socket, std::string_view request) noexcept {
  try {
    OfferToEngine(ConnectToEngine(socket, SOCK_NONBLOCK),
                  EngineRequestHead(request, 0, "application/json"));
  } catch (const std::exception&) {
    return;  // The engine is gone, or has a full queue of connections.
  }
}

HttpHead EngineCall::AwaitHead() {
  while (true) {
    char byte = 0;
    if (DespiteInterruptions([&] { return recv(fd(), &byte, 1, 0); }) != 1) {
      Fail("{}: the Docker engine did not answer", Printable(socket_));
    }
    unread_ += byte;
    try {
      if (std::optional<HttpHead> head = reader_->ReadHead(unread_)) return std::move(*head);
    } catch (const Error& error) {
      FailBrokenOff(error.what());
    }
  }
}

std::string EngineCall::AwaitBody() {
  std::string body;
  while (!reader_->Done()) {
    if (!ReceiveBody(body, 0)) FailBrokenOff(std::generic_category().message(errno));
  }
  return body;
}

bool EngineCall::TakeBody(std::string& body) {
  while (!reader_->Done()) {
    if (!ReceiveBody(body, MSG_DONTWAIT)) return true;
  }
  return false;
}

bool EngineCall::ReceiveBody(std::string& body, int flags) {
  std::array<char, 16384> buffer;
  const ssize_t got =
      DespiteInterruptions([&] { return recv(fd(), buffer.data(), buffer.size(), flags); });
  if (got < 0 && errno == EAGAIN) return false;
  // A reset follows the answer to a request that was not read to its end.
  if (got < 0 && errno != ECONNRESET) FailBrokenOff(std::generic_category().message(errno));
  try {
    if (got > 0) {
      body += reader_->ReadBody(unread_.append(buffer.data(), static_cast<size_t>(got)));
    } else {
      // A raw stream, such as the output of an exec, has no other end.
      reader_->EndOfInput();
    }
  } catch (const Error& error) {
    FailBrokenOff(error.what());
  }
  return true;
}

void EngineCall::FailBrokenOff(std::string_view why) const {
  Fail("{}: the Docker engine's answer broke off: {}", Printable(socket_), why);
}

}  // namespace evpack::harness
