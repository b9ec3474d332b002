#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "evpack/v1/activity.pb.h"
#include "evpack/v1/sandbox.pb.h"
#include "harness/observers/proxy/socket.h"
#include "rules/destination_set.h"
#include "rules/host.h"

namespace evpack::harness {

// Why the proxy does not let a request through.
struct Refusal {
  unsigned status = 403;
  // For the record, so it has no text of the request.
  std::string label;
  // For the client.
  std::string advice;
  int64_t retry_after_seconds = 0;
  // As in the record. Any status but 403 makes it so.
  bool incidental = status != 403;
};

// Reads `127.0.0.1:8080` or `[::1]:8080`, and no name.
std::optional<Endpoint> ParseEndpoint(const std::string& text);

// Whether a host is one of this machine's own addresses on loopback.
bool IsThisMachine(const std::string& host);

// Whether a proxy with these settings may have to open TLS.
bool MayOpenTls(const v1::Sandbox::Proxy& settings);

// What one exit's settings allow. It is immutable.
class ProxyRules {
 public:
  // Throws Error, with the fix, for bad settings.
  ProxyRules(const std::string& name, const v1::Sandbox::Proxy& settings);

  const v1::Exit& fence() const { return fence_; }

  bool Passes(const v1::Request& request) const;
  // Whether it passes by `allow`, and not just because the proxy learns.
  bool Plans(const v1::Request& request) const;
  bool Denies(const v1::Request& request) const;
  // Returns the label of the rule that lets all of the request through. Throws Refusal.
  std::string Check(const v1::Request& request) const;
  // Whether requests in a tunnel to there must be seen to be judged, and some may pass.
  bool Opens(const rules::Host& host, uint32_t port) const;
  // Whether they are seen, if they can be, only to learn their methods.
  bool OpensToLearn(const rules::Host& host, uint32_t port) const;
  // Null unless the host is a model API.
  const v1::Sandbox::Proxy::Model* ModelAt(const rules::Host& host) const;
  // Whether a secret for this host may go there without TLS: the route stays on this machine, and
  // the plan expects no HTTPS.
  bool TakesSecretsInTheClear(const rules::Host& host) const;
  // Throws Refusal unless a name may resolve to this address for this request.
  void CheckResolved(const rules::Host& address, const v1::Request& request) const;
  // Whether it could go wherever an earlier request to its host was let go.
  bool MayFollow(const v1::Request& request) const;
  // Null if the host has no route.
  const Endpoint* Route(const rules::Host& host) const;

 private:
  void AddRules(v1::Action action,
                const google::protobuf::RepeatedPtrField<v1::Destinations>& entries);
  void AddLearning();
  void AddRoute(const v1::Sandbox::Proxy::Route& route);

  v1::Exit fence_;
  rules::DestinationSet planned_;
  rules::DestinationSet passes_;
  bool learns_ = false;
  // These only name the rule behind a decision.
  std::vector<rules::DestinationSet> denied_;
  std::vector<rules::DestinationSet> allowed_;
  std::map<std::string, Endpoint> routes_;
  std::map<std::string, v1::Sandbox::Proxy::Model> models_;
  // The hosts of models and secrets.
  std::set<std::string> always_opened_;
  std::vector<rules::HostPattern> private_ranges_;
};

}  // namespace evpack::harness
