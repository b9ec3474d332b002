#include "harness/observers/proxy/session.h"

#include "base/error.h"

namespace evpack::harness {
namespace {

std::string_view ReasonPhrase(unsigned status) {
  switch (status) {
    case 400:
      return "Bad Request";
    case 403:
      return "Forbidden";
    case 413:
      return "Content Too Large";
    case 429:
      return "Too Many Requests";
    case 502:
      return "Bad Gateway";
    default:
      return "Service Unavailable";
  }
}

}  // namespace

std::vector<Endpoint> Session::FindServer(const rules::Host& host,
                                          const v1::Request& request) const {
  const uint32_t port = request.port();
  if (gate.IsService(host)) return {};
  if (const Endpoint* route = gate.rules().Route(host)) return {*route};
  if (host.kind != rules::Host::Kind::kName) return {{host, port}};
  std::vector<Endpoint> endpoints = LookUp(host.text, port, stop);
  for (const Endpoint& endpoint : endpoints) gate.rules().CheckResolved(endpoint.address, request);
  return endpoints;
}

void Session::Connect(const rules::Host& host, const std::vector<Endpoint>& endpoints) {
  server = Channel(gate.IsService(host) ? gate.ConnectToService(host)
                                        : harness::Connect(endpoints, stop));
}

void Session::AdmitUnseen(const Attempt& attempt, const rules::Host& host,
                          std::string_view fix) const {
  if (stop.IsSet()) Fail("the proxy is closing");
  gate.Admit(attempt);
  const std::string reason =
      fmt::format("a tunnel to {} was not opened; {}", gate.WithoutSecrets(attempt).host(), fix);
  // What a service stores is left to its log, read or not.
  if (!gate.IsService(host)) gate.NoteGap(v1::COVERAGE_ARTIFACTS, reason);
  gate.NoteGap(v1::COVERAGE_BUDGET, reason);
}

void Session::Tell(std::string_view bytes) {
  client.SendAll(std::string(bytes), stop, MonoNow() + kFarewellTime);
}

void Session::Answer(const Refusal& refusal, const std::string& method) {
  const std::string body = fmt::format("evpack proxy: {}\n", refusal.advice);
  std::string text = fmt::format(
      "HTTP/1.1 {} {}\r\nContent-Type: text/plain\r\nContent-Length: {}\r\nConnection: close\r\n",
      refusal.status, ReasonPhrase(refusal.status), body.size());
  if (refusal.status == 429)
    text += fmt::format("Retry-After: {}\r\n", refusal.retry_after_seconds);
  Tell(text + "\r\n" + (method == "HEAD" ? "" : body));
}

Refusal CurrentRefusal() {
  try {
    throw;
  } catch (const Refusal& refusal) {
    return refusal;
  } catch (const std::exception& error) {
    return {503, "not completed", error.what()};
  }
}

}  // namespace evpack::harness
