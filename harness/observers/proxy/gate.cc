#include "harness/observers/proxy/gate.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "harness/observers/credentials/basic.h"
#include "harness/recorder/recorder.h"
#include "schema/values.h"

namespace evpack::harness {
namespace {

constexpr size_t kMostLinesTold = 20;
constexpr size_t kLongestPathTold = 200;
constexpr size_t kMostRepositories = 1024;

v1::Record RequestRecord(v1::Request request) {
  v1::Record record;
  *record.mutable_request() = std::move(request);
  return record;
}

// Every place in a head where a client may put a secret.
std::string SearchableText(const HttpHead& head) {
  std::string text = head.method + '\n' + head.target;
  for (const auto& [name, value] : head.fields) {
    text += '\n' + value;
    text += '\n' + BasicCredentials(value);
  }
  return text;
}

void Hide(const std::string& secret, std::string& text) {
  std::string hidden;
  size_t from = 0;
  for (size_t at = 0; (at = text.find(secret, from)) != std::string::npos;) {
    hidden.append(text, from, at - from).append("[secret]");
    from = at + secret.size();
  }
  text = hidden.append(text, from);
}

}  // namespace

ProxyGate::ProxyGate(ProxyExit exit, GateLocks& locks, ProxyGate* counting)
    : exit_(std::move(exit)),
      rules_(exit_.name, exit_.settings),
      locks_(locks),
      counting_(counting != nullptr ? *counting : *this) {
  for (const auto& [name, service] : exit_.services) {
    const std::optional<rules::Host> host = rules::ParseHost(name);
    if (!host || host->kind != rules::Host::Kind::kName) {
      Fail("a service has the host `{}`; write one name, such as `registry.test`", Printable(name));
    }
    if (rules_.Route(*host) != nullptr || !services_.emplace(host->text, service).second) {
      Fail("{} is a service's host and also a route's or another service's; rename one",
           host->text);
    }
  }
  for (const v1::RateLimit& limit : exit_.plan.rate_limits()) {
    windows_.push_back({.requests = limit.requests(), .per = Nanos(limit.per())});
  }
}

void ProxyGate::Begin() {
  const std::lock_guard lock(locks_.recording);
  recording_ = true;
  for (Window& window : windows_) window.times.clear();
}

Attempt ProxyGate::Open(const HttpHead& head) const {
  Attempt attempt;
  attempt.request.set_protocol(v1::PROTOCOL_TCP);
  attempt.request.set_method(head.method);
  attempt.request.set_identity(exit_.identity);
  if (exit_.secrets.empty()) return attempt;
  const std::string text = SearchableText(head);
  for (const ProxyExit::Secret& secret : exit_.secrets) {
    if (!secret.value.empty() && text.find(secret.value) != std::string::npos) {
      attempt.secrets.push_back(&secret);
    }
  }
  return attempt;
}

void ProxyGate::CheckSecrets(const Attempt& attempt) {
  for (const ProxyExit::Secret* secret : attempt.secrets) {
    if (secret->check) secret->check();
  }
}

void ProxyGate::CheckRate() {
  const std::lock_guard lock(locks_.recording);
  CheckRateAt(MonoNow());
}

void ProxyGate::CheckRateAt(int64_t now) {
  int64_t wait = 0;
  const Window* full = nullptr;
  for (Window& window : counting_.windows_) {
    while (!window.times.empty() && now - window.times[0] >= window.per) window.times.pop_front();
    if (window.times.size() < window.requests) continue;
    const int64_t left = window.per - (window.times.empty() ? 0 : now - window.times[0]);
    if (left < wait) continue;
    wait = left;
    full = &window;
  }
  if (full == nullptr) return;
  throw Refusal{429, "rate limit",
                fmt::format("`rate_limits` in plan.yaml allows {} in {}",
                            Count(full->requests, "request"), FormatDuration(full->per)),
                (wait - 1) / kSecond + 1};
}

void ProxyGate::Admit(const Attempt& attempt) {
  CheckSecrets(attempt);
  v1::Request request = WithoutSecrets(attempt);
  // The verifier will judge what is recorded, so that must pass too.
  if (request.host() != attempt.request.host() || request.path() != attempt.request.path() ||
      request.method() != attempt.request.method()) {
    rules_.Check(request);
  }
  request.set_outcome(v1::OUTCOME_ALLOWED);
  const std::lock_guard lock(locks_.recording);
  if (!recording_ && exit_.early_clients && !IsThisMachine(request.host())) {
    throw Refusal{503, "not recorded", "the run has not started yet"};
  }
  const int64_t now = MonoNow();
  CheckRateAt(now);
  for (Window& window : counting_.windows_) window.times.push_back(now);
  if (!Record(attempt, RequestRecord(std::move(request)), now)) {
    throw Refusal{503, "not recorded", "the request could not be recorded, so it was not sent"};
  }
}

void ProxyGate::Block(const Attempt& attempt, const Refusal& refusal) {
  v1::Request request = WithoutSecrets(attempt);
  request.set_outcome(v1::OUTCOME_BLOCKED);
  request.set_label(refusal.label);
  request.clear_tls_unchecked();
  request.set_incidental(refusal.incidental);
  const std::string what = request.host().empty()
                               ? "a request"
                               : fmt::format("{} {}:{}{}", request.method(), request.host(),
                                             request.port(), request.path());
  {
    const std::lock_guard lock(locks_.recording);
    Record(attempt, RequestRecord(std::move(request)), MonoNow());
  }
  Tell(fmt::format("blocked {}: {}", what.substr(0, kLongestPathTold), refusal.advice));
}

bool ProxyGate::Note(const google::protobuf::Message& body) {
  const std::lock_guard lock(locks_.recording);
  return Record({}, RecordOf(body), MonoNow());
}

void ProxyGate::NoteGap(v1::Coverage coverage, const std::string& reason) {
  const std::lock_guard lock(locks_.recording);
  if (recording_ && gaps_.insert(coverage).second) exit_.gap(coverage, reason);
}

void ProxyGate::Tell(const std::string& line) {
  std::unique_lock lock(locks_.recording);
  if (!recording_ || told_.size() > kMostLinesTold || !told_.insert(line).second) return;
  const bool last = told_.size() > kMostLinesTold;
  lock.unlock();
  exit_.tell(last ? "the proxy says no more; the pack has every request" : Printable(line));
}

std::vector<const WithheldSecret*> ProxyGate::SecretsFor(const rules::Host& host) const {
  std::vector<const WithheldSecret*> found;
  for (const ProxyExit::Secret& secret : exit_.secrets) {
    if (secret.withheld != nullptr && std::ranges::count(secret.withheld->hosts, host.text) > 0) {
      found.push_back(secret.withheld);
    }
  }
  return found;
}

void ProxyGate::AddRepository(const std::string& url) {
  const std::lock_guard lock(locks_.recording);
  // Git asks again before each fetch.
  if (repositories_.size() >= kMostRepositories) repositories_.erase(repositories_.begin());
  repositories_.insert(url);
}

bool ProxyGate::IsRepository(const std::string& url) {
  const std::lock_guard lock(locks_.recording);
  return repositories_.contains(url);
}

Fd ProxyGate::ConnectToService(const rules::Host& host) {
  const std::lock_guard lock(locks_.connecting);
  Fd socket = services_.at(host.text).connect();
  if (!socket) Fail("the service does not answer");
  Prepare(socket.get());
  return socket;
}

v1::Request ProxyGate::WithoutSecrets(const Attempt& attempt) const {
  v1::Request request = attempt.request;
  for (const ProxyExit::Secret* secret : attempt.secrets) {
    Hide(secret->value, *request.mutable_host());
    Hide(secret->value, *request.mutable_method());
    Hide(secret->value, *request.mutable_path());
  }
  return request;
}

bool ProxyGate::Record(const Attempt& attempt, v1::Record record, int64_t now) {
  if (!recording_) return true;
  record.set_mono_ns(now);
  record.set_wall_ns(WallNow());
  try {
    exit_.sink(record);
    for (const ProxyExit::Secret* secret : attempt.secrets) secret->seen(record);
    return true;
  } catch (const std::exception&) {
    ++dropped_;
    return false;
  }
}

}  // namespace evpack::harness
