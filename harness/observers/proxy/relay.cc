#include "harness/observers/proxy/relay.h"

#include <array>
#include <utility>

#include "base/error.h"
#include "base/time.h"
#include "harness/observers/proxy/socket.h"

namespace evpack::harness {
namespace {

// A model may think for a long time before its next byte.
constexpr int64_t kIdleTime = kHour;
// A client that has stopped sending has most often gone.
constexpr int64_t kHalfClosedIdleTime = 5 * kMinute;
// Of a response that is read out, for a client that does not keep up.
constexpr size_t kMostUnread = size_t{32} << 20;
// A tap that undoes compression can make a thousand times as much of this.
constexpr size_t kCompressedStep = 256;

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

// Adds a part of a message's body, as it goes on the wire.
void Frame(std::string piece, bool chunked, bool last, std::string& wire) {
  if (!chunked) {
    wire = wire.empty() ? std::move(piece) : std::move(wire) + piece;
    return;
  }
  if (!piece.empty())
    wire.append(fmt::format("{:x}\r\n", piece.size())).append(piece).append("\r\n");
  if (last) wire += "0\r\n\r\n";
}

class Exchanger {
 public:
  Exchanger(const Link& link, Outgoing request)
      : link_(link), request_(std::move(request)), up_(std::move(request_.start)) {}

  Exchanged Run() {
    try {
      while (!switched_ && !(passed_all_ && down_.empty())) Step();
    } catch (const Error& error) {
      if (answered_ || !down_.empty()) throw;
      return {.failure = error.what(), .silent = silent_, .unsent = !up_.empty()};
    }
    if (switched_) {
      link_.client.input().insert(0, up_);
      Tunnel(link_, down_);
      return {};
    }
    return {.client_alive = keep_alive_ && !client_gone_,
            .server_alive = server_alive_ && request_.body.Done() && up_.empty() && !half_closed_ &&
                            link_.server.input().empty()};
  }

 private:
  void Step() {
    if (!unpassed_.empty() && (down_.empty() || request_.read_out)) {
      if (link_.stop.IsSet()) Fail("the proxy is closing");
      PassBody();
      return SendDown();
    }
    HttpReader& body = request_.body;
    if (!body.Done()) {
      std::string piece = body.ReadBody(link_.client.input());
      if (request_.sending) request_.sending(piece);
      Frame(std::move(piece), request_.head.chunked, body.Done(), up_);
    }
    // A server may answer and close without reading the whole request.
    if (!up_.empty() && !server_deaf_) server_deaf_ = !link_.server.Send(up_);
    const bool sending = !up_.empty() && !server_deaf_;
    const bool listening =
        (down_.empty() || request_.read_out) && !(answered_ && response_->Done());
    int client = down_.empty() ? 0 : POLLOUT;
    if (up_.empty() && !server_deaf_ && !body.Done()) client |= POLLIN;
    if (up_.empty() && body.Done() && link_.client.input().empty() && !half_closed_ &&
        !request_.read_out) {
      client |= POLLRDHUP;
    }
    std::array ends{
        Interest(link_.client.fd(), client),
        Interest(link_.server.fd(), (sending ? POLLOUT : 0) | (listening ? POLLIN : 0))};
    Await(ends, link_.stop, Deadline(half_closed_));
    if (Ready(ends[0], POLLIN) && !link_.client.Receive()) Fail("the request is cut short");
    if (Ready(ends[0], POLLRDHUP)) {
      half_closed_ = true;
      if (!request_.upgrade) link_.server.EndSending();
    }
    if (Ready(ends[1], POLLIN)) ReadResponse();
    if (!down_.empty()) SendDown();
  }

  void SendDown() {
    client_gone_ = client_gone_ || !link_.client.Send(down_) ||
                   (request_.read_out && down_.size() > kMostUnread);
    if (!client_gone_) return;
    if (!request_.read_out) Fail("the client has gone");
    down_.clear();
  }

  void ReadResponse() {
    std::string& input = link_.server.input();
    if (!link_.server.Receive()) {
      silent_ = !heard_;
      if (!answered_ || link_.server.broken()) Fail("the server closed the connection");
      response_->EndOfInput();
      server_alive_ = false;
      return PassBody();
    }
    heard_ = heard_ || !input.empty();
    while (!answered_) {
      std::optional<HttpHead> head = response_->ReadHead(input);
      if (!head) return;
      PassHead(*head);
    }
    if (switched_) return;
    if (!response_->Done()) unpassed_ = response_->ReadBody(input);
    PassBody();
  }

  void PassBody() {
    std::string piece =
        unpassed_.size() <= step_ ? std::exchange(unpassed_, {}) : unpassed_.substr(0, step_);
    unpassed_.erase(0, piece.size());
    passed_all_ = response_->Done() && unpassed_.empty();
    for (Tap* tap : request_.taps) {
      piece = tap->Body(std::move(piece));
      if (passed_all_) piece += tap->End();
    }
    Frame(std::move(piece), chunked_, passed_all_, down_);
  }

  void PassHead(HttpHead& head) {
    if (head.AmbiguousFraming()) Fail("the length of the server's response is ambiguous");
    const auto start = [&] {
      return fmt::format("HTTP/1.1 {:03} {}\r\n{}", head.status, head.reason,
                         head.EndToEndFields());
    };
    if (head.status == 101) {
      if (!request_.upgrade || !request_.body.Done())
        Fail("the server switched protocols out of turn");
      down_ += start() + head.UpgradeFields() + "\r\n";
      answered_ = switched_ = true;
    } else if (head.status / 100 == 1) {
      // No tap sees these, so nothing in them is passed on.
      head = {.status = head.status, .reason = "Continue"};
      if (request_.head.version >= 11) down_ += start() + "\r\n";
      response_ = NewReader();
    } else {
      const size_t codings = head.Values("content-encoding").size();
      for (Tap* tap : request_.taps) tap->Head(head);
      if (head.Values("content-encoding").size() < codings) step_ = kCompressedStep;
      down_ += start() + ChooseFraming(head) + "\r\n";
      server_alive_ = head.keep_alive;
      answered_ = true;
    }
  }

  std::string ChooseFraming(const HttpHead& head) {
    const bool modern = request_.head.version >= 11;
    keep_alive_ = modern && request_.head.keep_alive && request_.body.Done();
    chunked_ = modern && !head.length && !response_->Done();
    const bool bodiless =
        request_.head.method == "HEAD" || head.status == 204 || head.status == 304;
    std::string lines = keep_alive_ ? "" : "Connection: close\r\n";
    if (head.length || (response_->Done() && !bodiless)) {
      lines += fmt::format("Content-Length: {}\r\n", head.length.value_or(0));
    }
    if (chunked_) lines += "Transfer-Encoding: chunked\r\n";
    return lines;
  }

  std::unique_ptr<HttpReader> NewReader() const {
    return HttpReader::For(request_.head.method == "HEAD" ? HttpReader::Kind::kResponseToHead
                                                          : HttpReader::Kind::kResponse);
  }

  const Link& link_;
  Outgoing request_;
  std::unique_ptr<HttpReader> response_ = NewReader();
  // Waiting to be sent to the server, and to the client.
  std::string up_;
  std::string down_;
  // Of the response's body: what the taps have yet to be given, and how much at a time.
  std::string unpassed_;
  size_t step_ = SIZE_MAX;
  bool passed_all_ = false;
  bool heard_ = false;
  bool silent_ = false;
  bool server_deaf_ = false;
  bool server_alive_ = false;
  bool client_gone_ = false;
  bool half_closed_ = false;
  // The response's final head has been read.
  bool answered_ = false;
  bool switched_ = false;
  bool chunked_ = false;
  bool keep_alive_ = false;
};

// One direction of a tunnel.
struct Flow {
  Channel& from;
  Channel& to;
  bool ended = false;

  int Reads() const { return !ended && from.input().empty() ? POLLIN : 0; }
  int Writes() const { return !ended && !from.input().empty() ? POLLOUT : 0; }

  void Step(const pollfd& source, const pollfd& sink) {
    if (Ready(sink, POLLOUT) && !to.Send(from.input())) ended = true;
    if (Ready(source, POLLIN) && !from.Receive()) {
      ended = true;
      to.EndSending();
    }
  }
};

}  // namespace

void Tunnel(const Link& link, const std::string& to_client) {
  link.server.input().insert(0, to_client);
  Flow up{link.client, link.server};
  Flow down{link.server, link.client};
  while (!up.ended || !down.ended) {
    std::array ends{Interest(link.client.fd(), up.Reads() | down.Writes()),
                    Interest(link.server.fd(), down.Reads() | up.Writes())};
    Await(ends, link.stop, Deadline(up.ended || down.ended));
    up.Step(ends[0], ends[1]);
    down.Step(ends[1], ends[0]);
  }
}

Exchanged Exchange(const Link& link, Outgoing request) {
  return Exchanger(link, std::move(request)).Run();
}

}  // namespace evpack::harness
