#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string>
#include <vector>

#include "harness/observers/proxy/http.h"
#include "harness/observers/proxy/proxy.h"
#include "harness/observers/proxy/rules.h"

namespace evpack::harness {

// A request on its way to a decision.
struct Attempt {
  v1::Request request;
  std::vector<const ProxyExit::Secret*> secrets;
};

// What the gates of one proxy share.
struct GateLocks {
  // Held from dating a record until its sink returns, so records are in order of time.
  std::mutex recording;
  std::mutex connecting;
};

// One exit's rules, rate limits and log, for all of its connections at once.
class ProxyGate {
 public:
  // Ignores the listener. `locks` outlives the gate.
  ProxyGate(ProxyExit exit, GateLocks& locks);

  const ProxyRules& rules() const { return rules_; }
  const std::optional<Endpoint>& forward_to() const { return exit_.forward_to; }
  uint64_t dropped() const { return dropped_; }
  void Begin();

  // Starts an attempt, with the secrets that the head holds.
  Attempt Open(const HttpHead& head) const;
  // These throw Refusal if a secret has expired, or a rate limit is reached now. Only Admit's
  // answer is final.
  static void CheckSecrets(const Attempt& attempt);
  void CheckRate();
  // Records the attempt as allowed, or throws Refusal.
  void Admit(const Attempt& attempt);
  // Records the attempt as blocked.
  void Block(const Attempt& attempt, const Refusal& refusal);

  bool IsService(const rules::Host& host) const { return services_.contains(host.text); }
  // Throws if the service is not there.
  Fd ConnectToService(const rules::Host& host);

 private:
  struct Window {
    uint64_t requests = 0;
    int64_t per = 0;
    // When each request in the window was let through.
    std::deque<int64_t> times;
  };

  void CheckRateAt(int64_t now);
  v1::Request WithoutSecrets(const Attempt& attempt) const;
  bool Record(const Attempt& attempt, v1::Request request, int64_t now);

  const ProxyExit exit_;
  const ProxyRules rules_;
  std::map<std::string, ProxyExit::Service> services_;
  GateLocks& locks_;
  std::vector<Window> windows_;
  bool recording_ = false;
  std::atomic<uint64_t> dropped_ = 0;
};

}  // namespace evpack::harness
