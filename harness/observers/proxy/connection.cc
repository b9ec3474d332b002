#include "harness/observers/proxy/connection.h"

#include <utility>

#include "base/error.h"
#include "harness/observers/proxy/relay.h"
#include "harness/observers/proxy/transaction.h"
#include "harness/observers/proxy/tunnel.h"

namespace evpack::harness {
namespace {

bool AwaitRequest(Session& session) {
  const int64_t deadline = MonoNow() + kHeadTime;
  std::string& input = session.client.input();
  do {
    // Some clients send an empty line after a body.
    input.erase(0, input.find_first_not_of("\r\n"));
  } while (input.empty() && session.client.ReadMore(session.stop, deadline));
  return !input.empty();
}

HttpHead ReadRequestHead(Session& session, HttpReader& reader) {
  const int64_t deadline = MonoNow() + kHeadTime;
  do {
    try {
      if (auto head = reader.ReadHead(session.client.input())) return std::move(*head);
    } catch (const Error& error) {
      throw Refusal{400, "malformed request", error.what()};
    }
  } while (session.client.ReadMore(session.stop, deadline));
  throw Refusal{400, "malformed request", "the request is cut short"};
}

void Aim(v1::Request& request, const HttpTarget& target) {
  request.set_host(target.host);
  request.set_port(target.port);
  request.set_path(target.path);
}

HttpTarget ReadTarget(const Session& session, const HttpHead& head, v1::Request& request) {
  const std::optional<Session::Opened>& opened = session.opened;
  std::optional<HttpTarget> target =
      opened ? ParseInnerTarget(head, opened->target, opened->tls ? "https" : "http")
             : ParseTarget(head);
  if (!target) {
    throw Refusal{400, "malformed target",
                  opened ? "in a tunnel, ask for a path, with one `Host`"
                         : "ask this proxy for an http:// URL, or to CONNECT to a host and a port"};
  }
  Aim(request, *target);
  if (opened &&
      (rules::ParseHost(target->host) != opened->host || target->port != opened->target.port)) {
    throw Refusal{403, "Host differs from the tunnel's",
                  fmt::format("this tunnel is to {}:{}, and a request in it can name no other host",
                              opened->host.text, opened->target.port)};
  }
  return std::move(*target);
}

// Returns whether another request may follow.
bool ServeNext(Session& session) {
  if (!AwaitRequest(session)) return false;
  const std::unique_ptr<HttpReader> reader = HttpReader::For(HttpReader::Kind::kRequest);
  HttpHead head;
  HttpTarget target;
  Attempt attempt;
  const auto open = [&] {
    attempt = session.gate.Open(head);
    if (session.opened) Aim(attempt.request, session.opened->target);
  };
  try {
    open();
    head = ReadRequestHead(session, *reader);
    open();
    target = ReadTarget(session, head, attempt.request);
    if (head.AmbiguousFraming() || (head.method == "CONNECT" && !reader->Done())) {
      throw Refusal{400, "ambiguous framing",
                    "a body needs one Content-Length or `Transfer-Encoding: chunked`, not both"};
    }
  } catch (...) {
    const Refusal refusal = CurrentRefusal();
    session.gate.Block(attempt, refusal);
    session.Answer(refusal, head.method);
    return false;
  }
  if (head.method == "CONNECT") return ServeTunnel(session, std::move(attempt), target);
  return ServeRequest(session, std::move(attempt), std::move(head), target, *reader);
}

// Closing with unread input resets the connection, and the client may then lose its answer.
void SeeOff(Channel& client, const Latch& stop) {
  client.EndSending();
  const int64_t deadline = MonoNow() + kFarewellTime;
  while (client.ReadMore(stop, deadline)) client.input().clear();
}

}  // namespace

void ServeConnection(Fd client, ProxyGate& gate, const Latch& stop) noexcept {
  Session session{.client = Channel(std::move(client)), .gate = gate, .stop = stop};
  try {
    Prepare(session.client.fd());
    if (const std::optional<Endpoint>& proxy = gate.exit().forward_to) {
      session.server = Channel(Connect({*proxy}, stop));
      return Tunnel({session.client, session.server, stop}, "");
    }
    while (ServeNext(session)) {
    }
    session.server = Channel();
    SeeOff(session.client, stop);
  } catch (const std::exception&) {
    // The request is on record already, and closing is all that is left to tell the client.
    session.server.Abort();
    if (stop.IsSet()) session.client.Abort();
  }
}

}  // namespace evpack::harness
