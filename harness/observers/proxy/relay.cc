#include "harness/observers/proxy/relay.h"

#include <sys/socket.h>

#include <array>
#include <utility>

#include "base/error.h"
#include "base/time.h"

namespace evpack::harness {
namespace {

// A model may think for a long time before its next byte.
constexpr int64_t kIdleTime = kHour;
// A client that has stopped sending has most often gone.
constexpr int64_t kHalfClosedIdleTime = 5 * kMinute;

int64_t Deadline(bool half_closed) {
  return MonoNow() + (half_closed ? kHalfClosedIdleTime : kIdleTime);
}

// With nothing to wait for, it is left out, or its hang-up would end every wait.
pollfd Interest(int fd, int events) {
  return {events != 0 ? fd : -1, static_cast<short>(events), 0};
}

bool Ready(const pollfd& entry, int event) {
  return (entry.events & event) != 0 && (entry.revents & (event | POLLERR | POLLHUP)) != 0;
}

// The next part of a message's body, as it goes on the wire. Not to be called once it is done.
std::string NextPiece(HttpReader& reader, std::string& input, bool chunked) {
  std::string piece = reader.ReadBody(input);
  if (!chunked) return piece;
  if (!piece.empty()) piece = fmt::format("{:x}\r\n", piece.size()) + piece + "\r\n";
  return reader.Done() ? piece + "0\r\n\r\n" : piece;
}

class Exchanger {
 public:
  Exchanger(const Link& link, const HttpHead& request, std::string head, HttpReader& body,
            bool upgrade)
      : link_(link), request_(request), body_(body), upgrade_(upgrade), up_(std::move(head)) {}

  Exchanged Run() {
    try {
      while (!switched_ && !(answered_ && response_->Done() && down_.empty())) Step();
    } catch (const Error& error) {
      if (answered_ || !down_.empty()) throw;
      return {.failure = error.what()};
    }
    if (!switched_) return {.keep_alive = keep_alive_};
    link_.input.insert(0, up_);
    Tunnel(link_, down_ + from_server_);
    return {};
  }

 private:
  void Step() {
    if (!body_.Done()) up_ += NextPiece(body_, link_.input, request_.chunked);
    const bool sending = !up_.empty() && !server_deaf_;
    int client = down_.empty() ? 0 : POLLOUT;
    if (up_.empty() && !server_deaf_ && !body_.Done()) client |= POLLIN;
    if (up_.empty() && body_.Done() && link_.input.empty() && !half_closed_) client |= POLLRDHUP;
    std::array ends{Interest(link_.client, client),
                    Interest(link_.server, (sending ? POLLOUT : 0) | (down_.empty() ? POLLIN : 0))};
    Await(ends, link_.stop, Deadline(half_closed_));
    if (Ready(ends[0], POLLOUT) && !Send(link_.client, down_)) Fail("the client has gone");
    if (Ready(ends[0], POLLIN) && !Receive(link_.client, link_.input)) {
      Fail("the request is cut short");
    }
    if (Ready(ends[0], POLLRDHUP)) {
      half_closed_ = true;
      if (!upgrade_) shutdown(link_.server, SHUT_WR);
    }
    // A server may answer and close without reading the whole request.
    if (Ready(ends[1], POLLOUT) && !Send(link_.server, up_)) server_deaf_ = true;
    if (Ready(ends[1], POLLIN)) ReadResponse();
  }

  void ReadResponse() {
    bool failed = false;
    if (!Receive(link_.server, from_server_, &failed)) {
      if (!answered_ || failed) Fail("the server closed the connection");
      response_->EndOfInput();
      if (chunked_) down_ += "0\r\n\r\n";
      return;
    }
    while (!answered_) {
      const std::optional<HttpHead> head = response_->ReadHead(from_server_);
      if (!head) return;
      PassHead(*head);
    }
    if (!response_->Done()) down_ += NextPiece(*response_, from_server_, chunked_);
  }

  void PassHead(const HttpHead& head) {
    if (head.AmbiguousFraming()) Fail("the length of the server's response is ambiguous");
    const std::string start =
        fmt::format("HTTP/1.1 {:03} {}\r\n{}", head.status, head.reason, head.EndToEndFields());
    if (head.status == 101) {
      if (!upgrade_ || !body_.Done()) Fail("the server switched protocols out of turn");
      down_ += start + head.UpgradeFields() + "\r\n";
      answered_ = switched_ = true;
    } else if (head.status / 100 == 1) {
      if (request_.version >= 11) down_ += start + "\r\n";
      response_ = NewReader();
    } else {
      down_ += start + ChooseFraming(head) + "\r\n";
      answered_ = true;
    }
  }

  std::string ChooseFraming(const HttpHead& head) {
    keep_alive_ = request_.version >= 11 && request_.keep_alive && body_.Done();
    chunked_ = request_.version >= 11 && !head.length && !response_->Done();
    std::string lines = keep_alive_ ? "" : "Connection: close\r\n";
    if (head.length) lines += fmt::format("Content-Length: {}\r\n", *head.length);
    if (chunked_) lines += "Transfer-Encoding: chunked\r\n";
    return lines;
  }

  std::unique_ptr<HttpReader> NewReader() const {
    return HttpReader::For(request_.method == "HEAD" ? HttpReader::Kind::kResponseToHead
                                                     : HttpReader::Kind::kResponse);
  }

  const Link& link_;
  const HttpHead& request_;
  HttpReader& body_;
  const bool upgrade_;
  std::unique_ptr<HttpReader> response_ = NewReader();
  std::string from_server_;
  // Waiting to be sent to the server, and to the client.
  std::string up_;
  std::string down_;
  bool server_deaf_ = false;
  bool half_closed_ = false;
  // The response's final head has been read.
  bool answered_ = false;
  bool switched_ = false;
  bool chunked_ = false;
  bool keep_alive_ = false;
};

// One direction of a tunnel.
struct Flow {
  int from = -1;
  int to = -1;
  std::string waiting;
  bool ended = false;

  int Reads() const { return !ended && waiting.empty() ? POLLIN : 0; }
  int Writes() const { return !ended && !waiting.empty() ? POLLOUT : 0; }

  void Step(const pollfd& source, const pollfd& sink) {
    if (Ready(sink, POLLOUT) && !Send(to, waiting)) ended = true;
    if (Ready(source, POLLIN) && !Receive(from, waiting)) {
      ended = true;
      shutdown(to, SHUT_WR);
    }
  }
};

}  // namespace

void Tunnel(const Link& link, std::string to_client) {
  Flow up{link.client, link.server, std::exchange(link.input, {})};
  Flow down{link.server, link.client, std::move(to_client)};
  while (!up.ended || !down.ended) {
    std::array ends{Interest(link.client, up.Reads() | down.Writes()),
                    Interest(link.server, down.Reads() | up.Writes())};
    Await(ends, link.stop, Deadline(up.ended || down.ended));
    up.Step(ends[0], ends[1]);
    down.Step(ends[1], ends[0]);
  }
}

Exchanged Exchange(const Link& link, const HttpHead& request, std::string head, HttpReader& body,
                   bool upgrade) {
  return Exchanger(link, request, std::move(head), body, upgrade).Run();
}

}  // namespace evpack::harness
