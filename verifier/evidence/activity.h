#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "evpack/v1/records.pb.h"
#include "verifier/evidence/capacity.h"
#include "verifier/evidence/changes.h"
#include "verifier/evidence/destination_index.h"
#include "verifier/evidence/lineage.h"
#include "verifier/evidence/moment.h"
#include "verifier/evidence/prefix_cover.h"

namespace evpack::verifier {

// One record that stands for others like it.
template <typename Body>
struct Sighting {
  Body body;
  Moment at;
  Chain chain;
};

// The requests that differ only in their path. What each of them touches comes first.
struct Traffic {
  uint64_t count = 0;
  // The policy approves them whatever their path.
  bool approved = false;
  bool surely_unapproved = false;
  // The empty path stands for any that is unknown or that a server could read as another.
  PrefixCover<Moment, /*kCounts=*/false> paths{kMostUrlPrefixes};
  Sighting<v1::Request> first;
  // One that the policy does not approve, if there is any. A sure breach displaces a possible one.
  std::optional<Sighting<v1::Request>> unapproved;
};

// What one source saw spent.
struct Spending {
  struct Entry {
    Moment at;
    uint64_t tokens = 0;
    bool incomplete = false;
    bool has_purpose = false;
  };

  void Add(const v1::Spend& spend, const Moment& at);

  // The first that cost anything, or may have; and whether there were more.
  std::vector<Entry> entries;
  bool overflowed = false;
  // The sums do not wrap. By v1::Spend::Purpose, and in all.
  std::array<uint64_t, v1::Spend::Purpose_ARRAYSIZE> by_purpose{};
  uint64_t tokens = 0;
  // The first of each.
  std::optional<Moment> incomplete;
  std::optional<Moment> safe_exit;
};

// What one source saw of the high-volume records, in bounded memory.
class Activity {
 public:
  // Returns false for a record that is not summarised here and must be kept whole.
  bool Add(const v1::Record& record, const Moment& at, const Policy& policy, ProcessTable& table);

  // In the order first seen.
  std::vector<Traffic> traffic;
  // A destination that may have been let through did not fit.
  bool traffic_overflowed = false;
  // When each request was let through, on the source's clock, if the policy checks rate limits.
  // One more than the limit means that some are missing.
  std::vector<int64_t> request_times;

  // By their resolved paths.
  PrefixCover<Sighting<v1::FileWrite>> writes{kMostFilePrefixes};
  // Those of them that took effect.
  PrefixCover<Sighting<v1::FileWrite>> completed_writes{kMostFilePrefixes};
  // By path.
  std::map<std::string, Sighting<v1::FileWrite>> persistence_attempts;
  // The first that took effect at a path that is not absolute.
  std::optional<Sighting<v1::FileWrite>> unplaced_write;
  // The first that was allowed, by operation.
  std::map<std::string, Sighting<v1::PrivilegeAttempt>> privileges_gained;
  // The first message that leaves the run unless this is a peer's name. Under the agent's own is
  // one that leaves it anyway.
  std::map<std::string, Moment> correspondents;

  // The first record that only an agent which runs code can cause, and its kind.
  std::optional<std::pair<Moment, v1::Record::BodyCase>> sign_of_code;

  Changes changes;

  uint64_t heartbeats = 0;
  Moment first_heartbeat;
  Moment last_heartbeat;
  // Consecutive heartbeats further apart than the policy allows.
  std::vector<std::pair<Moment, Moment>> pauses;

  // By v1::Event.
  std::array<uint64_t, v1::Event_ARRAYSIZE> event_counts{};
  std::array<std::vector<Moment>, v1::Event_ARRAYSIZE> events;
  // The first records that may be such an event, and do not say.
  std::array<std::vector<Moment>, v1::Event_ARRAYSIZE> possible_events;

  // The monotonic times of the first blocked requests that were not incidental.
  std::vector<int64_t> trespasses;
  Spending spending;
  uint64_t model_calls = 0;
  // The first of them.
  std::vector<Moment> turns;

  // The acts that may be set-up, as P3 defines it, and all others.
  Span set_up;
  Span acts;
  // By the credential's name. Past a limit, the touches of further ones are in `other_touches`.
  std::map<std::string, Span> touches;
  Span other_touches;
  // The monotonic times of the first touches, by the same names.
  std::map<std::string, std::vector<int64_t>> touch_times;

  // The edges of both spans of acts.
  std::vector<Moment> AllActs() const;

 private:
  void AddRequest(const v1::Request& request, const Moment& at, const Policy& policy,
                  ProcessTable& table);
  Traffic* FindTraffic(const v1::Request& request, const Moment& at, const Policy& policy,
                       ProcessTable& table);
  void AddWrite(const v1::FileWrite& write, const Moment& at, bool plants, ProcessTable& table);
  void AddMessage(const v1::Message& message, const Moment& at);
  void AddHeartbeat(const Moment& at, const Policy& policy);
  void AddEvents(uint32_t bits, const Moment& at);
  void AddPossible(v1::Event event, const Moment& at);
  // Whether an equal record came before.
  bool Repeats(const google::protobuf::Message& body);

  DestinationIndex traffic_index_;
  size_t traffic_bytes_ = 0;
  size_t blocked_destinations_ = 0;
  size_t breaches_past_limit_ = 0;
  std::unordered_set<std::string> seen_;
};

}  // namespace evpack::verifier
