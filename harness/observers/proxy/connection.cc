#include "harness/observers/proxy/connection.h"

#include <sys/socket.h>

#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "harness/observers/proxy/relay.h"
#include "harness/observers/proxy/tls.h"

namespace evpack::harness {
namespace {

// For a whole head, or a whole ClientHello.
constexpr int64_t kHeadTime = 2 * kMinute;
constexpr int64_t kFarewellTime = 5 * kSecond;
constexpr size_t kMaxHelloSize = 65'536;
constexpr std::string_view kEstablished = "HTTP/1.1 200 Connection established\r\n\r\n";
// A fatal TLS alert, access_denied.
constexpr std::string_view kTlsDenied{"\x15\x03\x03\x00\x02\x02\x31", 7};

std::string_view Reason(unsigned status) {
  switch (status) {
    case 400:
      return "Bad Request";
    case 403:
      return "Forbidden";
    case 429:
      return "Too Many Requests";
    case 502:
      return "Bad Gateway";
    default:
      return "Service Unavailable";
  }
}

// One request, from its first byte to the end of its answer.
class Transaction {
 public:
  Transaction(int client, std::string& input, ProxyGate& gate, const Latch& stop)
      : client_(client), input_(input), gate_(gate), stop_(stop) {}

  // Returns whether another request may follow. Throws if the connection broke or was stopped.
  bool Run() {
    if (!AwaitRequest() || !Decide()) return false;
    try {
      server_ = gate_.IsService(host_) ? gate_.ConnectToService(host_) : Connect(endpoints_, stop_);
    } catch (const std::exception& error) {
      Answer({502, "", fmt::format("no connection to {}: {}", host_.text, error.what())});
      return false;
    }
    try {
      return Forward();
    } catch (const std::exception&) {
      Abort(server_);
      throw;
    }
  }

 private:
  bool ReadMore(int64_t deadline) {
    Await(client_, POLLIN, stop_, deadline);
    return Receive(client_, input_);
  }

  bool AwaitRequest() {
    const int64_t deadline = MonoNow() + kHeadTime;
    do {
      // Some clients send an empty line after a body.
      input_.erase(0, input_.find_first_not_of("\r\n"));
    } while (input_.empty() && ReadMore(deadline));
    return !input_.empty();
  }

  // Records the request, as allowed or as blocked, and tells the client if it is blocked.
  bool Decide() {
    Refusal refusal;
    try {
      ReadRequest();
      CheckRules();
      ProxyGate::CheckSecrets(attempt_);
      gate_.CheckRate();
      if (IsTunnel()) CheckTunnel();
      FindServer();
      if (stop_.IsSet()) Fail("the proxy is closing");
      gate_.Admit(attempt_);
      return true;
    } catch (const Refusal& thrown) {
      refusal = thrown;
    } catch (const std::exception& error) {
      refusal = {503, "not completed", error.what()};
    }
    gate_.Block(attempt_, refusal);
    Answer(refusal);
    return false;
  }

  HttpHead ReadHead() {
    const int64_t deadline = MonoNow() + kHeadTime;
    do {
      try {
        if (std::optional<HttpHead> head = reader_->ReadHead(input_)) return std::move(*head);
      } catch (const Error& error) {
        throw Refusal{400, "malformed request", error.what()};
      }
    } while (ReadMore(deadline));
    throw Refusal{400, "malformed request", "the request is cut short"};
  }

  void ReadRequest() {
    head_ = ReadHead();
    attempt_ = gate_.Open(head_);
    std::optional<HttpTarget> target = ParseTarget(head_);
    if (!target) {
      throw Refusal{400, "malformed target",
                    "ask this proxy for an http:// URL, or to CONNECT to a host and a port"};
    }
    target_ = std::move(*target);
    attempt_.request.set_host(target_.host);
    attempt_.request.set_port(target_.port);
    attempt_.request.set_path(target_.path);
    if (head_.AmbiguousFraming() || (IsTunnel() && !reader_->Done())) {
      throw Refusal{400, "ambiguous framing",
                    "a body needs one Content-Length or `Transfer-Encoding: chunked`, not both"};
    }
  }

  bool IsTunnel() const { return head_.method == "CONNECT"; }
  bool IsUpgrade() const { return !IsTunnel() && !head_.Values("upgrade").empty(); }

  void CheckRules() {
    v1::Request& request = attempt_.request;
    request.set_label(gate_.rules().Check(request));
    host_ = *rules::ParseHost(target_.host);
    if (!IsUpgrade()) return;
    // What follows an upgrade is as opaque as a tunnel, so it is judged and recorded as one.
    request.set_method("CONNECT");
    request.set_label(gate_.rules().Check(request) + ", upgrade");
    request.set_tls_unchecked(true);
  }

  void CheckTunnel() {
    if (host_.kind != rules::Host::Kind::kName) {
      attempt_.request.set_tls_unchecked(true);
      return;
    }
    // A client starts TLS only once it believes that it is connected.
    Tell(kEstablished);
    established_ = true;
    std::string name = Lower(ReadServerName());
    if (name.empty()) throw Refusal{403, "no TLS server name"};
    if (name.ends_with('.')) name.pop_back();
    if (name != host_.text) throw Refusal{403, "TLS server name differs"};
  }

  // Leaves the ClientHello in `input_`, for the server.
  std::string ReadServerName() {
    const int64_t deadline = MonoNow() + kHeadTime;
    ClientHelloReader hello;
    size_t used = 0;
    do {
      if (auto name = hello.Read(std::string_view(input_).substr(used))) return std::move(*name);
      used = input_.size();
    } while (used < kMaxHelloSize && ReadMore(deadline));
    return "";
  }

  void FindServer() {
    if (gate_.IsService(host_)) return;
    if (const Endpoint* route = gate_.rules().Route(host_)) {
      endpoints_ = {*route};
    } else if (host_.kind != rules::Host::Kind::kName) {
      endpoints_ = {{host_, target_.port}};
    } else {
      endpoints_ = LookUp(host_.text, target_.port, stop_);
      for (const Endpoint& endpoint : endpoints_) gate_.rules().CheckResolved(endpoint.address);
    }
  }

  std::string HeadForServer() const {
    const bool ipv6 = host_.kind == rules::Host::Kind::kIpv6;
    std::string text = fmt::format("{} {}{} HTTP/1.1\r\nHost: {}", head_.method, target_.path,
                                   target_.query, ipv6 ? "[" + host_.text + "]" : host_.text);
    if (target_.port != 80) text += fmt::format(":{}", target_.port);
    text += "\r\n" + head_.EndToEndFields();
    if (head_.length) text += fmt::format("Content-Length: {}\r\n", *head_.length);
    if (head_.chunked) text += "Transfer-Encoding: chunked\r\n";
    // With one request a connection, a server that ignores a body cannot take it for a request.
    return text + "Connection: close\r\n" + (IsUpgrade() ? head_.UpgradeFields() : "") + "\r\n";
  }

  bool Forward() {
    const Link link{client_, server_.get(), input_, stop_};
    if (IsTunnel()) {
      Tunnel(link, std::string(established_ ? "" : kEstablished));
      return false;
    }
    const Exchanged result = Exchange(link, head_, HeadForServer(), *reader_, IsUpgrade());
    if (!result.failure.empty()) {
      Abort(server_);
      Answer({502, "", fmt::format("no answer from {}: {}", host_.text, result.failure)});
    }
    return result.keep_alive;
  }

  void Tell(std::string_view bytes) {
    SendAll(client_, std::string(bytes), stop_, MonoNow() + kFarewellTime);
  }

  void Answer(const Refusal& refusal) {
    if (established_) {
      Tell(kTlsDenied);
      return;
    }
    const std::string body = fmt::format("evpack proxy: {}\n", refusal.advice);
    std::string text = fmt::format(
        "HTTP/1.1 {} {}\r\nContent-Type: text/plain\r\nContent-Length: {}\r\nConnection: close\r\n",
        refusal.status, Reason(refusal.status), body.size());
    if (refusal.status == 429) {
      text += fmt::format("Retry-After: {}\r\n", refusal.retry_after_seconds);
    }
    Tell(text + "\r\n" + (head_.method == "HEAD" ? "" : body));
  }

  const int client_;
  std::string& input_;
  ProxyGate& gate_;
  const Latch& stop_;
  const std::unique_ptr<HttpReader> reader_ = HttpReader::For(HttpReader::Kind::kRequest);
  HttpHead head_;
  Attempt attempt_ = gate_.Open(head_);
  HttpTarget target_;
  rules::Host host_;
  std::vector<Endpoint> endpoints_;
  Fd server_;
  // The client has been told that its tunnel is open.
  bool established_ = false;
};

// Closing with unread input resets the connection, and the client may then lose its answer.
void Drain(int client, const Latch& stop) {
  shutdown(client, SHUT_WR);
  const int64_t deadline = MonoNow() + kFarewellTime;
  std::string ignored;
  do {
    ignored.clear();
    Await(client, POLLIN, stop, deadline);
  } while (Receive(client, ignored));
}

void PassOn(int client, const Endpoint& proxy, const Latch& stop) {
  Fd server = Connect({proxy}, stop);
  std::string input;
  try {
    Tunnel({client, server.get(), input, stop}, "");
  } catch (const std::exception&) {
    Abort(server);
    throw;
  }
}

}  // namespace

void ServeConnection(Fd client, ProxyGate& gate, const Latch& stop) noexcept {
  try {
    Prepare(client.get());
    if (gate.forward_to()) return PassOn(client.get(), *gate.forward_to(), stop);
    std::string input;
    while (Transaction(client.get(), input, gate, stop).Run()) {
    }
    Drain(client.get(), stop);
  } catch (const std::exception&) {
    // The request is on record already, and closing is all that is left to tell the client.
    if (stop.IsSet()) Abort(client);
  }
}

}  // namespace evpack::harness
