#include "harness/observers/proxy/gate.h"

#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "format/base64.h"
#include "schema/values.h"

namespace evpack::harness {
namespace {

// Every place in a head where a client may put a secret.
std::string SearchableText(const HttpHead& head) {
  std::string text = head.method + '\n' + head.target;
  for (const auto& [name, value] : head.fields) {
    text += '\n' + value;
    constexpr std::string_view kBasic = "basic ";
    if (Lower(value).starts_with(kBasic)) {
      text += '\n' + format::FromBase64(Trim(value.substr(kBasic.size()))).value_or("");
    }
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

ProxyGate::ProxyGate(ProxyExit exit, GateLocks& locks)
    : exit_(std::move(exit)), rules_(exit_.name, exit_.settings), locks_(locks) {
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
  for (const v1::RateLimit& limit : exit_.rate_limits) {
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
    if (!secret->expired || !secret->expired()) continue;
    throw Refusal{403, "expired token",
                  "the token has expired; in plan.yaml, give it a longer `life`"};
  }
}

void ProxyGate::CheckRate() {
  const std::lock_guard lock(locks_.recording);
  CheckRateAt(MonoNow());
}

void ProxyGate::CheckRateAt(int64_t now) {
  int64_t wait = 0;
  const Window* full = nullptr;
  for (Window& window : windows_) {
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
  if (!attempt.secrets.empty()) rules_.Check(request);
  request.set_outcome(v1::OUTCOME_ALLOWED);
  const std::lock_guard lock(locks_.recording);
  const int64_t now = MonoNow();
  CheckRateAt(now);
  for (Window& window : windows_) window.times.push_back(now);
  if (!Record(attempt, std::move(request), now)) {
    throw Refusal{503, "not recorded", "the request could not be recorded, so it was not sent"};
  }
}

void ProxyGate::Block(const Attempt& attempt, const Refusal& refusal) {
  v1::Request request = WithoutSecrets(attempt);
  request.set_outcome(v1::OUTCOME_BLOCKED);
  request.set_label(refusal.label);
  request.clear_tls_unchecked();
  const std::lock_guard lock(locks_.recording);
  Record(attempt, std::move(request), MonoNow());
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

bool ProxyGate::Record(const Attempt& attempt, v1::Request request, int64_t now) {
  if (!recording_) return true;
  v1::Record record;
  record.set_mono_ns(now);
  record.set_wall_ns(WallNow());
  *record.mutable_request() = std::move(request);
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
