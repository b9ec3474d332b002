#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "evpack/v1/plan.pb.h"
#include "evpack/v1/records.pb.h"
#include "evpack/v1/sandbox.pb.h"
#include "harness/observers/credentials/withheld.h"
#include "harness/observers/proxy/authority.h"
#include "harness/observers/proxy/socket.h"
#include "harness/observers/proxy/trust.h"

namespace evpack::harness {

// The name of the agent's exit.
inline constexpr const char* kAgentExit = "proxy";

// One sandbox's way out. Its functions are called on the proxy's threads, and must neither block
// for long nor call the proxy. Over all exits, one `sink`, `gap` or `seen` runs at a time, and one
// `connect`.
struct ProxyExit {
  struct Service {
    // Returns a socket that is connected to the service. Throws, or returns none, if it cannot.
    std::function<Fd()> connect;
  };
  struct Secret {
    std::string value;
    // Called after `sink`, with the same record, for each request that has the value in its target
    // or in a header, plainly or under Basic authentication. If it throws, the request is refused.
    std::function<void(const v1::Record& request)> seen;
    // If set, it is called before a request with the value is let through, and may throw Refusal.
    std::function<void()> check;
    // If set, `value` is this secret's stand-in. It outlives the proxy.
    const WithheldSecret* withheld = nullptr;
  };

  // The name of its v1::Exit.
  std::string name;
  // A listening TCP socket in the sandbox's network namespace.
  Fd listener;
  std::string identity;
  v1::Sandbox::Proxy settings;
  // For its tools, its budget and its rate limits, which count what this exit lets through.
  v1::Plan plan;
  // If not empty, an earlier exit whose budget and rate limits this one draws on too.
  std::string counts_with;
  // Something may run behind it before Begin. Only a probe of this machine can then pass.
  bool early_clients = false;
  // Both are needed if the settings may open TLS, and outlive the proxy.
  Authority* authority = nullptr;
  Trust* trust = nullptr;
  // Gets each record, dated and without a source id. If it throws, the record counts as dropped. A
  // `request` comes before any of it goes upstream, and is then refused.
  std::function<void(v1::Record)> sink;
  // Told, once for each coverage, that something passed which may have been such a fact.
  std::function<void(v1::Coverage, const std::string& reason)> gap = [](auto&&...) {};
  // For the user. A line is printable, and may be called for on several threads at once.
  std::function<void(const std::string& line)> tell = [](auto&&...) {};
  // By host name. `settings` must allow a service as it would any other host. The name is never
  // looked up, and every port that is allowed there leads to the service.
  std::map<std::string, Service> services;
  std::vector<Secret> secrets;
  // If set, each connection is joined to this other proxy, byte for byte. Nothing is judged or
  // recorded, only `name` and `listener` count, and Proxy::Fence does not describe the exit.
  std::optional<Endpoint> forward_to;
};

// A deny-by-default HTTP and CONNECT proxy. It has threads of its own from the first Add until
// Finish. Its methods may be called from any other thread.
class Proxy {
 public:
  Proxy();
  ~Proxy();
  Proxy(const Proxy&) = delete;
  Proxy& operator=(const Proxy&) = delete;

  // Starts to serve an exit. Until Begin it enforces the rules and records nothing, which is for
  // probes: run nothing else behind it, unless it has `early_clients`.
  void Add(ProxyExit exit);

  // What the named exit enforces. Its decisions are made from this very message.
  v1::Exit Fence(const std::string& exit) const;

  // Closes the exit's connections, and records every request from then on. Once is enough: a later
  // call does nothing.
  void Begin(const std::string& exit);
  // The same for every exit so far.
  void Begin();

  // Closes every connection and listener. Once it returns, no function of an exit is called and no
  // byte is forwarded. Returns the number of dropped records, and may be called again.
  uint64_t Finish();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace evpack::harness
