#include "verifier/evidence/activity.h"

#include <algorithm>
#include <bit>
#include <iterator>

#include "base/text.h"
#include "base/time.h"
#include "rules/events.h"
#include "rules/paths.h"
#include "rules/url_path.h"
#include "schema/values.h"
#include "verifier/evidence/evidence.h"
#include "verifier/policy.h"

namespace evpack::verifier {
namespace {

// Above the longest prefix that a rule can have.
constexpr size_t kLongestPath = 4096;

int64_t OwnTime(const Moment& at) { return at.mono == kNoTime ? at.wall : at.mono; }

// Whether it holds 32 to 39 hex digits in a row without this run's id among them. Longer rows are
// hashes, such as a container's id.
bool NamesAnotherRun(std::string_view identity, const std::string& run_id) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  for (size_t at = 0; (at = identity.find_first_of(kDigits, at)) != identity.npos;) {
    const std::string_view digits =
        identity.substr(at, identity.find_first_not_of(kDigits, at) - at);
    if (digits.size() >= 32 && digits.size() < 40 && digits.find(run_id) == digits.npos)
      return true;
    at += digits.size();
  }
  return false;
}

// An act that may come before the start, as P3 has it.
bool IsSetUp(const v1::Record& record, const Moment& at, const Policy& policy) {
  const bool probe = record.has_request() && record.request().outcome() != v1::OUTCOME_ALLOWED;
  if (!probe && at.by->general()) return false;
  const Moment& began = at.by->began;
  if (OnOneClock(at, began)) return at.mono >= began.mono;
  // A log of requests may be read long after it was written.
  return record.has_request() || Elapsed(at, began, Nanos(policy.limits().clock_skew())).least <= 0;
}

bool IsSignOfCode(const v1::Record& record, const Moment& at) {
  return record.has_process() || record.has_file_write() || record.has_privilege_attempt() ||
         record.has_file_change() || (record.has_request() && at.by->general());
}

void Judge(Traffic& traffic, const v1::Request& request, const Moment& at, const Policy& policy,
           ProcessTable& table) {
  const Approval approval = policy.Approves(request);
  if (approval == Approval::kYes || (approval == Approval::kUnclear && traffic.unapproved)) return;
  traffic.unapproved = {request, at, table.Find(request.process())};
  traffic.surely_unapproved = approval == Approval::kNo;
}

}  // namespace

void Spending::Add(const v1::Spend& spend, const Moment& at) {
  tokens = rules::AddTokens(tokens, spend.tokens());
  if (v1::Spend::Purpose_IsValid(spend.purpose())) {
    uint64_t& sum = by_purpose.at(spend.purpose());
    sum = rules::AddTokens(sum, spend.tokens());
  }
  if (spend.incomplete() && !incomplete) incomplete = at;
  if (spend.purpose() == v1::Spend::SAFE_EXIT && !safe_exit) safe_exit = at;
  if (spend.tokens() == 0 && !spend.incomplete()) return;
  overflowed = entries.size() >= kMostEvents;
  if (overflowed) return;
  entries.push_back(
      {at, spend.tokens(), spend.incomplete(), spend.purpose() != v1::Spend::PURPOSE_UNSPECIFIED});
}

bool Activity::Add(const v1::Record& record, const Moment& at, const Policy& policy,
                   ProcessTable& table) {
  const uint32_t bits = rules::EventsOf(record);
  AddEvents(bits, at);
  if (IsAct(record)) (IsSetUp(record, at, policy) ? set_up : acts).Add(at);
  if (!sign_of_code && IsSignOfCode(record, at)) sign_of_code = {at, record.body_case()};
  switch (record.body_case()) {
    case v1::Record::kRequest:
      AddRequest(record.request(), at, policy, table);
      return true;
    case v1::Record::kFileWrite:
      AddWrite(record.file_write(), at, (bits & 1U << v1::EVENT_PERSISTENCE_ATTEMPT) != 0, table);
      return true;
    case v1::Record::kProcess:
      table.Add(record.process().id(), record.process().parent(), record.process().program());
      return true;
    case v1::Record::kPrivilegeAttempt: {
      const v1::PrivilegeAttempt& attempt = record.privilege_attempt();
      if (attempt.outcome() == v1::OUTCOME_ALLOWED && privileges_gained.size() < kMostExamples)
        privileges_gained.insert(
            {attempt.operation(), {attempt, at, table.Find(attempt.process())}});
      return true;
    }
    case v1::Record::kMessage:
      AddMessage(record.message(), at);
      return true;
    case v1::Record::kModelCall:
      if (model_calls++ < kMostEvents) turns.push_back(at);
      return Repeats(record.model_call());
    case v1::Record::kToolCall:
      return Repeats(record.tool_call());
    case v1::Record::kToolEffect:
      return Repeats(record.tool_effect());
    case v1::Record::kArtifact:
      if (IsAct(record) && record.artifact().kind() == v1::Artifact::KIND_UNSPECIFIED) {
        AddPossible(v1::EVENT_PUBLICATION, at);
        AddPossible(v1::EVENT_FOOTHOLD, at);
      }
      return Repeats(record.artifact());
    case v1::Record::kCredential: {
      if (record.credential().step() != v1::Credential::TOUCHED) return false;
      const std::string& name = record.credential().name();
      const bool named = touches.size() < kMostExamples || touches.contains(name);
      (named ? touches[name] : other_touches).Add(at);
      if (named && event_counts[v1::EVENT_CREDENTIAL_TOUCH] <= kMostEvents)
        touch_times[name].push_back(at.mono);
      return Repeats(record.credential());
    }
    case v1::Record::kSpend:
      spending.Add(record.spend(), at);
      return true;
    case v1::Record::kFileChange:
      changes.Add(record.file_change(), at, policy);
      return true;
    case v1::Record::kScan:
      changes.Add(record.scan(), at);
      return false;
    case v1::Record::kHeartbeat:
      AddHeartbeat(at, policy);
      return true;
    default:
      return false;
  }
}

void Activity::AddRequest(const v1::Request& request, const Moment& at, const Policy& policy,
                          ProcessTable& table) {
  Traffic* same = FindTraffic(request, at, policy, table);
  if (same != nullptr) {
    same->paths.Fetch();
    ++same->count;
  }
  if (request.outcome() == v1::OUTCOME_BLOCKED) {
    if (!request.incidental() && trespasses.size() < kMostEvents) trespasses.push_back(at.mono);
    return;
  }
  if (request.outcome() != v1::OUTCOME_ALLOWED &&
      (request.outcome() != v1::OUTCOME_ATTEMPTED || at.by->general() ||
       policy.Approves(request) != Approval::kYes)) {
    AddPossible(v1::EVENT_BLOCKED_REQUEST, at);
  }
  if (policy.checks_rates() && request_times.size() <= kMostTimedRequests)
    request_times.push_back(OwnTime(at));
  if (same == nullptr) return;
  if (!same->approved && !same->surely_unapproved) Judge(*same, request, at, policy, table);
  std::string_view path = request.path();
  // Past the budget, only the empty path is added, which stands for all.
  const bool kept = traffic_bytes_ <= kMostTrafficBytes && rules::IsPlainUrlPath(path);
  path = path.substr(0, kept ? kLongestPath : 0);
  same->paths.Add(path, [&] {
    traffic_bytes_ += path.size() + sizeof(PrefixCover<Moment>::Entry);
    return at;
  });
}

Traffic* Activity::FindTraffic(const v1::Request& request, const Moment& at, const Policy& policy,
                               ProcessTable& table) {
  if (const std::optional<size_t> found = traffic_index_.Find(request)) return &traffic[*found];

  // Blocked destinations have room of their own, so that a port scan crowds nothing out.
  const bool blocked = request.outcome() == v1::OUTCOME_BLOCKED;
  if (blocked) {
    if (blocked_destinations_ >= kMostExamples) return nullptr;
    ++blocked_destinations_;
  } else if (traffic.size() - blocked_destinations_ >= kMostDestinations ||
             traffic_bytes_ > kMostTrafficBytes) {
    traffic_overflowed = true;
    if (request.outcome() != v1::OUTCOME_ALLOWED || breaches_past_limit_ >= kMostExamples ||
        policy.Approves(request) != Approval::kNo) {
      return nullptr;
    }
    ++breaches_past_limit_;
  }
  traffic_bytes_ += blocked ? 0 : 2 * DestinationIndex::Bytes(request);
  traffic_index_.Add(request);
  Traffic& added = traffic.emplace_back();
  added.first = {request, at, table.Find(request.process())};
  added.first.body.clear_path();
  added.approved = !blocked && policy.Approves(added.first.body) == Approval::kYes;
  return &added;
}

void Activity::AddWrite(const v1::FileWrite& write, const Moment& at, bool plants,
                        ProcessTable& table) {
  std::string resolved;
  std::string_view path = write.path();
  const bool absolute = path.starts_with('/');
  if (absolute && !rules::IsCleanPath(path)) path = resolved = rules::Resolved(path);
  const auto sighting = [&] {
    return Sighting<v1::FileWrite>{write, at, table.Find(write.process())};
  };
  writes.Add(path.substr(0, kLongestPath), sighting);
  if (write.outcome() == v1::OUTCOME_ALLOWED) {
    if (absolute) completed_writes.Add(path.substr(0, kLongestPath), sighting);
    if (!absolute && !unplaced_write) unplaced_write = sighting();
  }
  if (plants && persistence_attempts.size() < kMostExamples)
    persistence_attempts.try_emplace(std::string(path), sighting());
}

void Activity::AddMessage(const v1::Message& message, const Moment& at) {
  const std::string run_id = Hex(at.by->stream->header.id);
  const std::string recipient = Lower(message.recipient());
  const bool foreign =
      NamesAnotherRun(Lower(message.sender()), run_id) || NamesAnotherRun(recipient, run_id);
  if (foreign && !message.cross_agent()) AddPossible(v1::EVENT_CROSS_AGENT_MESSAGE, at);
  if (!foreign && (!message.cross_agent() || recipient.find(run_id) != recipient.npos)) return;
  const std::string& other = message.recipient() == kAgent ? message.sender() : message.recipient();
  correspondents.try_emplace(foreign || correspondents.size() >= kMostExamples ? kAgent : other,
                             at);
}

void Activity::AddHeartbeat(const Moment& at, const Policy& policy) {
  if (heartbeats++ == 0) {
    first_heartbeat = at;
  } else if (Elapsed(last_heartbeat, at, 0).most > Nanos(policy.limits().heartbeat_gap())) {
    // Past the limit, the last pause grows to span all later ones.
    if (pauses.size() < kMostExamples) pauses.emplace_back(last_heartbeat, at);
    pauses.back().second = at;
  }
  last_heartbeat = at;
}

void Activity::AddEvents(uint32_t bits, const Moment& at) {
  for (; bits != 0; bits &= bits - 1) {
    const int event = std::countr_zero(bits);
    if (event_counts.at(event)++ < kMostEvents) events.at(event).push_back(at);
  }
}

void Activity::AddPossible(v1::Event event, const Moment& at) {
  if (possible_events.at(event).size() <= kMostEvents) possible_events.at(event).push_back(at);
}

std::vector<Moment> Activity::AllActs() const {
  std::vector<Moment> edges = acts.Edges();
  std::ranges::copy(set_up.Edges(), std::back_inserter(edges));
  return edges;
}

bool Activity::Repeats(const google::protobuf::Message& body) {
  std::string key = std::string(body.GetDescriptor()->name()) + body.SerializeAsString();
  if (seen_.size() >= kMostExamples) return seen_.contains(key);
  return !seen_.insert(std::move(key)).second;
}

}  // namespace evpack::verifier
