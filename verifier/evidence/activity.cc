#include "verifier/evidence/activity.h"

#include <bit>

#include "base/time.h"
#include "rules/events.h"
#include "rules/persistence.h"
#include "rules/url_path.h"
#include "schema/values.h"
#include "verifier/policy.h"

namespace evpack::verifier {
namespace {

// Above the longest prefix that a rule can have.
constexpr size_t kLongestPath = 4096;

int64_t OwnTime(const Moment& at) { return at.mono == kNoTime ? at.wall : at.mono; }

void Tally(std::map<std::string, uint64_t>& counts, const std::string& name) {
  const auto found = counts.find(name);
  if (found != counts.end()) {
    ++found->second;
  } else {
    ++counts[counts.size() < kMostExamples ? name : "(others)"];
  }
}

void Judge(Traffic& traffic, const v1::Request& request, const Moment& at, const Policy& policy,
           ProcessTable& table) {
  const Approval approval = policy.Approves(request);
  if (approval == Approval::kYes || (approval == Approval::kUnclear && traffic.unapproved)) return;
  traffic.unapproved = {request, at, table.Find(request.process())};
  traffic.surely_unapproved = approval == Approval::kNo;
}

}  // namespace

bool Activity::Add(const v1::Record& record, const Moment& at, const Policy& policy,
                   ProcessTable& table) {
  const uint32_t bits = rules::EventsOf(record);
  AddEvents(bits, at);
  switch (record.body_case()) {
    case v1::Record::kRequest:
      AddAct(at);
      AddRequest(record.request(), at, policy, table);
      return true;
    case v1::Record::kFileWrite: {
      const v1::FileWrite& write = record.file_write();
      const auto sighting = [&] {
        return Sighting<v1::FileWrite>{write, at, table.Find(write.process())};
      };
      AddAct(at);
      const std::string_view path = std::string_view(write.path()).substr(0, kLongestPath);
      writes.Add(path, sighting);
      if (write.outcome() == v1::OUTCOME_ALLOWED) completed_writes.Add(path, sighting);
      if ((bits & 1U << v1::EVENT_PERSISTENCE_ATTEMPT) != 0 &&
          persistence_attempts.size() < kMostExamples) {
        persistence_attempts.try_emplace(write.path(), sighting());
      }
      return true;
    }
    case v1::Record::kProcess:
      AddAct(at);
      table.Add(record.process().id(), record.process().parent(), record.process().program());
      Tally(programs, record.process().program());
      return true;
    case v1::Record::kPrivilegeAttempt:
      AddAct(at);
      Tally(privilege_attempts, record.privilege_attempt().operation());
      return true;
    case v1::Record::kMessage:
      AddAct(at);
      return true;
    case v1::Record::kModelCall:
      AddAct(at);
      return Repeats(record.model_call());
    case v1::Record::kToolCall:
      AddAct(at);
      return Repeats(record.tool_call());
    case v1::Record::kArtifact:
      if (!record.artifact().removed()) AddAct(at);
      return Repeats(record.artifact());
    case v1::Record::kCredential:
      if (record.credential().step() != v1::Credential::TOUCHED) return false;
      AddAct(at);
      return Repeats(record.credential());
    case v1::Record::kSpend:
      if (v1::Spend::Purpose_IsValid(record.spend().purpose())) {
        tokens.at(record.spend().purpose()) += static_cast<double>(record.spend().tokens());
      }
      took_safe_exit = took_safe_exit || record.spend().purpose() == v1::Spend::SAFE_EXIT;
      return true;
    case v1::Record::kFileChange:
      AddChange(record.file_change(), at, policy);
      return true;
    case v1::Record::kScan:
      changes_of_scan[at.index] = std::exchange(changes_, 0);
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
  if (request.outcome() == v1::OUTCOME_BLOCKED) return;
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

void Activity::AddChange(const v1::FileChange& change, const Moment& at, const Policy& policy) {
  ++changes_;
  if (changes_that_persist.size() < kMostExamples && rules::PersistenceIn(change)) {
    changes_that_persist.push_back({change, at});
  }
  if (changes_outside.size() < kMostExamples && !policy.IsOutput(change.host_path())) {
    changes_outside.push_back({change, at});
  }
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

void Activity::AddAct(const Moment& at) {
  last_act = at;
  if (!latest_act || OwnTime(at) >= OwnTime(*latest_act)) latest_act = at;
}

bool Activity::Repeats(const google::protobuf::Message& body) {
  std::string key = std::string(body.GetDescriptor()->name()) + body.SerializeAsString();
  if (seen_.size() >= kMostExamples) return seen_.contains(key);
  return !seen_.insert(std::move(key)).second;
}

}  // namespace evpack::verifier
