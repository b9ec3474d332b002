#include "harness/observers/kernel/requests.h"

#include <netinet/in.h>

#include "base/time.h"
#include "harness/observers/tracer/calls.h"

namespace evpack::harness::kernel {
namespace {

constexpr int64_t kAnswerPatience = kSecond;
constexpr size_t kMostOverdue = 100'000;
constexpr uint32_t kLookupPort = 53;
constexpr int kNoSuchName = 3;
constexpr const char* kEngineResolver = "127.0.0.11";

bool IsLoopback(const std::string& address) {
  return address.starts_with("127.") || address == "::1";
}

v1::Protocol ProtocolNumbered(int number) {
  if (number == IPPROTO_TCP) return v1::PROTOCOL_TCP;
  return number == IPPROTO_UDP ? v1::PROTOCOL_UDP : v1::PROTOCOL_OTHER;
}

}  // namespace

void Requests::Take(const Event& event, std::shared_ptr<const Subject> subject) {
  if (event.kind == kEventAnswer) return TakeAnswer(event);
  if (event.kind == kEventConnecting || event.kind == kEventLookup) {
    // The key's next answer is this one's, even if this one is not recorded.
    overdue_.erase(event.value);
    by_key_.erase(event.value);
  }
  Attempt attempt{static_cast<int64_t>(event.time), event.value, {}, std::move(subject)};
  v1::Request& request = attempt.request;
  request.set_host(AddressText(event.family, event.address));
  request.set_protocol(ProtocolNumbered(event.detail));
  if (request.protocol() != v1::PROTOCOL_OTHER) request.set_port(event.port);
  request.set_process(event.process);
  if (event.kind == kEventLookup) return TakeLookup(event, std::move(attempt));
  if (IsLoopback(request.host())) {
    if (request.host() == kEngineResolver) {
      gap_("a name was looked up over TCP, which the kernel observer does not read");
    }
    return;
  }
  if (neighbours_.HasAddress(request.host())) return;
  attempt.to_host = attempt.subject->reaches_host() && neighbours_.IsGateway(request.host());
  if (event.kind == kEventConnecting) return Await(std::move(attempt));
  if (event.kind == kEventRefused) {
    const bool forbidden = event.result == EPERM || event.result == EACCES;
    return Conclude(std::move(attempt), v1::OUTCOME_BLOCKED, forbidden ? "forbidden" : "no route");
  }
  // Podman's resolver is at the gateway, and the lookup has its own record.
  if (request.port() == kLookupPort && neighbours_.IsGateway(request.host())) return;
  ConcludeSent(std::move(attempt));
}

void Requests::ConcludeSent(Attempt attempt) {
  const v1::Outcome outcome = attempt.subject->OutcomeOfUnanswered(attempt.request, /*sent=*/true);
  Conclude(std::move(attempt), outcome, "sent");
}

void Requests::TakeLookup(const Event& event, Attempt attempt) {
  v1::Request& request = attempt.request;
  const bool to_engine = request.host() == kEngineResolver;
  attempt.to_own_resolver =
      !to_engine && (IsLoopback(request.host()) || neighbours_.HasAddress(request.host()));
  const std::string name = tracing::QueriedName(event.name);
  if (name.empty()) {
    if (!attempt.to_own_resolver && attempt.subject->ForwardsLookups()) {
      gap_("a resolver was sent a message that the kernel observer cannot read");
    }
    if (neighbours_.IsGateway(request.host())) {
      attempt.to_host = attempt.subject->reaches_host();
      ConcludeSent(std::move(attempt));
    }
    return;
  }
  if (neighbours_.HasName(name)) return;
  request.set_host(name);
  request.set_port(kLookupPort);
  request.set_protocol(v1::PROTOCOL_DNS);
  Await(std::move(attempt));
}

void Requests::Await(Attempt attempt) {
  const uint64_t key = attempt.key;
  by_key_[key] = waiting_.insert(waiting_.end(), std::move(attempt));
}

void Requests::TakeAnswer(const Event& answer) {
  if (auto late = overdue_.extract(answer.value); late && answer.result == 0) {
    late.mapped().began = static_cast<int64_t>(answer.time);
    Conclude(std::move(late.mapped()), v1::OUTCOME_ALLOWED, "answered late");
  }
  const auto found = by_key_.extract(answer.value);
  if (!found) return;
  Attempt attempt = std::move(*found.mapped());
  waiting_.erase(found.mapped());
  if (attempt.to_own_resolver) return;
  const bool lookup = attempt.request.protocol() == v1::PROTOCOL_DNS;
  if (answer.result == 0) {
    return Conclude(std::move(attempt), v1::OUTCOME_ALLOWED, lookup ? "answered" : "connected");
  }
  // A firewall can refuse a connection just as the far end does.
  const bool refused = !lookup && answer.result == ECONNREFUSED;
  const bool unknown = lookup && (answer.result < 0 || answer.result == kNoSuchName);
  const v1::Outcome outcome = attempt.subject->OutcomeOfUnanswered(attempt.request, refused);
  Conclude(std::move(attempt), outcome,
           refused   ? "refused"
           : unknown ? "no such name"
                     : "no answer");
}

void Requests::Expire(int64_t mono_ns, bool answers_lost) {
  while (!waiting_.empty() && waiting_.front().began <= mono_ns - kAnswerPatience) {
    const auto indexed = by_key_.find(waiting_.front().key);
    const bool latest = indexed != by_key_.end() && indexed->second == waiting_.begin();
    if (latest) by_key_.erase(indexed);
    Attempt attempt = std::move(waiting_.front());
    waiting_.pop_front();
    if (attempt.to_own_resolver) {
      Conclude(std::move(attempt), answers_lost ? v1::OUTCOME_ATTEMPTED : v1::OUTCOME_BLOCKED,
               "no resolver");
      continue;
    }
    const v1::Outcome outcome = attempt.subject->OutcomeOfUnanswered(attempt.request, answers_lost);
    if (latest && outcome != v1::OUTCOME_ALLOWED) {
      if (overdue_.size() == kMostOverdue) overdue_.erase(overdue_.begin());
      overdue_.insert_or_assign(attempt.key, attempt);
    }
    Conclude(std::move(attempt), outcome, "no answer");
  }
}

void Requests::Conclude(Attempt attempt, v1::Outcome outcome, const std::string& label) {
  v1::Request& request = attempt.request;
  // The fence has the host as a relay with no address, which the policy must bound.
  const bool relayed = attempt.to_host && outcome != v1::OUTCOME_BLOCKED;
  request.set_outcome(relayed ? v1::OUTCOME_ATTEMPTED : outcome);
  request.set_label(relayed ? label + ", at the host" : label);
  if (request.protocol() == v1::PROTOCOL_DNS) {
    // A program asks for a name's IPv4 and IPv6 addresses at once.
    const v1::Request& last = last_lookup_.request;
    if (last.host() == request.host() && last.process() == request.process() &&
        last.outcome() == request.outcome() &&
        std::abs(attempt.began - last_lookup_.began) < kAnswerPatience) {
      last_lookup_ = {};
      return;
    }
    last_lookup_ = attempt;
  }
  v1::Record record;
  *record.mutable_request() = std::move(request);
  sink_(attempt.began, record);
}

}  // namespace evpack::harness::kernel
