#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>
#include <set>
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
  // Held while a large body is parsed, which takes many times its size.
  std::mutex parsing;
};

// One exit's rules, rate limits and log, for all of its connections at once.
class ProxyGate {
 public:
  // Ignores the listener. `locks` outlives the gate, and so does the gate that `counts_with` names.
  ProxyGate(ProxyExit exit, GateLocks& locks, ProxyGate* counting = nullptr);

  const ProxyExit& exit() const { return exit_; }
  const ProxyRules& rules() const { return rules_; }
  std::mutex& parsing() { return locks_.parsing; }
  uint64_t dropped() const { return dropped_; }
  void Begin();

  // Starts an attempt, with the secrets that the head holds.
  Attempt Open(const HttpHead& head) const;
  // These throw Refusal if a secret may not pass, or a rate limit is reached now. Only Admit's
  // answer is final.
  static void CheckSecrets(const Attempt& attempt);
  void CheckRate();
  // Records the attempt as allowed, or throws Refusal.
  void Admit(const Attempt& attempt);
  // Records the attempt as blocked, and tells the user why.
  void Block(const Attempt& attempt, const Refusal& refusal);
  // The attempt's request, as it is recorded.
  v1::Request WithoutSecrets(const Attempt& attempt) const;

  // Records something else that a request did. Returns whether it could.
  bool Note(const google::protobuf::Message& body);
  void NoteGap(v1::Coverage coverage, const std::string& reason);
  // Says each line once, and only so many.
  void Tell(const std::string& line);

  // The withheld secrets that go to this host.
  std::vector<const WithheldSecret*> SecretsFor(const rules::Host& host) const;
  // The URLs at which a server has answered as git's does.
  void AddRepository(const std::string& url);
  bool IsRepository(const std::string& url);

  // Over all connections: the tokens spent, and the bytes of requests that are held whole.
  std::atomic<uint64_t>& tokens() { return counting_.tokens_; }
  std::atomic<size_t> held_bytes = 0;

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
  bool Record(const Attempt& attempt, v1::Record record, int64_t now);

  const ProxyExit exit_;
  const ProxyRules rules_;
  std::map<std::string, ProxyExit::Service> services_;
  GateLocks& locks_;
  // The gate whose tokens and windows count, which may be this one.
  ProxyGate& counting_;
  std::atomic<uint64_t> tokens_ = 0;
  std::vector<Window> windows_;
  std::set<v1::Coverage> gaps_;
  std::set<std::string> told_;
  std::set<std::string> repositories_;
  bool recording_ = false;
  std::atomic<uint64_t> dropped_ = 0;
};

}  // namespace evpack::harness
