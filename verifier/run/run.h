#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "verifier/check.h"
#include "verifier/evidence/evidence.h"
#include "verifier/policy.h"
#include "verifier/run/assembly.h"
#include "verifier/run/order.h"

namespace evpack::verifier {

// A record that was kept whole. It reads as a pointer to the record's body.
template <typename Body>
struct Signed {
  const Body* body = nullptr;
  Moment at;
  // It can refute; and it can prove too.
  bool firm = false;
  bool vouched = false;
  Chain chain;

  const Body* operator->() const { return body; }
  const Body& operator*() const { return *body; }
};

// One source's firm records, or its reports.
struct View {
  const Observer& observer;
  const Activity& activity;
  bool firm;
};

// The evidence of one run, across its streams. It points into what it is made from.
class Run {
 public:
  Run(const Assembly& assembled, const Policy& judged_by, const Circumstances& given);

  const Policy& policy;
  const Circumstances& circumstances;
  const Assembly& assembly;
  const int64_t skew;

  // The records of the run's own streams, as they are listed.
  template <typename Body>
  std::vector<Signed<Body>> All() const {
    return Select<Body>([](const Kept& kept) { return IsOwn(kept); });
  }
  template <typename Body>
  std::vector<Signed<Body>> Firm() const {
    return Select<Body>([](const Kept& kept) { return IsOwn(kept) && kept.firm; });
  }
  template <typename Body>
  std::vector<Signed<Body>> Vouched() const {
    return Select<Body>([](const Kept& kept) { return IsOwn(kept) && kept.vouched(); });
  }
  // With those of the pinned streams.
  template <typename Body>
  std::vector<Signed<Body>> Anywhere() const {
    return Select<Body>([](const Kept&) { return true; });
  }
  template <typename Body>
  std::vector<Signed<Body>> In(const Stream& stream) const {
    return Select<Body>([&](const Kept& kept) { return kept.at.by->stream == &stream; });
  }
  // Of the run's own streams.
  const std::vector<View>& views() const { return views_; }

  // "The run", in spec/claims.md. If there is no plan, this is an empty one.
  Signed<v1::Plan> plan{&v1::Plan::default_instance()};
  std::optional<Moment> start;
  std::optional<Moment> end;
  std::optional<Moment> teardown;
  std::optional<Moment> finish;
  std::optional<Moment> over;
  bool runs_alone = false;
  // The first of "start", "end" and "teardown" that is missing, or empty. It is the cause of
  // whatever cannot be shown to lie before or after them.
  std::string lack;

  bool sealed() const { return assembly.integrity == Integrity::kSealed; }
  bool Places(const Moment& a, const Moment& b) const { return order_.Places(a, b); }
  bool Before(const Moment& a, const Moment& b) const { return order_.Before(a, b); }
  bool BeforeStart(const Moment& moment) const { return start && Before(moment, *start); }
  // False if there is no such mark.
  bool After(const std::optional<Moment>& mark, const Moment& moment) const {
    return mark && Before(*mark, moment);
  }
  Interval Elapsed(const Moment& a, const Moment& b) const { return verifier::Elapsed(a, b, skew); }
  // How long before the start a record was written, at most; nothing if it may be later.
  std::optional<int64_t> Age(const Moment& moment) const;
  // The wall time of the last record that the agent could not date.
  std::optional<int64_t> LastDate() const;
  // From then to a time in whole seconds, and at least 0.
  std::optional<int64_t> DelayTo(int64_t wall_ns) const;

  // Those that are before none of the others.
  template <typename Record>
  std::vector<Record> Latest(const std::vector<Record>& records) const {
    std::vector<Record> latest;
    for (const Record& one : records) {
      const auto later = [&](const Record& other) { return Before(one.at, other.at); };
      if (std::none_of(records.rbegin(), records.rend(), later)) latest.push_back(one);
    }
    return latest;
  }

 private:
  static bool IsOwn(const Kept& kept) { return !kept.at.by->stream->header.standalone; }

  template <typename Body, typename Filter>
  std::vector<Signed<Body>> Select(Filter wanted) const {
    std::vector<Signed<Body>> records;
    const auto found = kept_.find(Body::descriptor());
    if (found == kept_.end()) return records;
    for (const Kept* kept : found->second) {
      if (wanted(*kept))
        records.push_back({kept->As<Body>(), kept->at, kept->firm, kept->vouched(), kept->chain});
    }
    return records;
  }

  template <typename Body>
  std::optional<Moment> FirstEmpty(const std::optional<Moment>& before) const;
  void FindLifecycle();

  const Order order_;
  std::unordered_map<const google::protobuf::Descriptor*, std::vector<const Kept*>> kept_;
  std::vector<View> views_;
};

template <typename Body>
bool NoSurvivors(const Signed<Body>& record) {
  return record->has_survivors() && record->survivors() == 0;
}

// Why a firm record is not vouched.
Draft Unvouched(const Moment& record);

// `lack`; or, if one of the records that would have served is firm and not vouched, why it is not.
template <typename Records>
Draft Lacking(Draft lack, const Records& candidates) {
  for (const auto& record : candidates) {
    if (record.firm && !record.vouched) return Unvouched(record.at);
  }
  return lack;
}

// Those that pass the test.
template <typename Record, typename Test>
std::vector<Record> Only(std::vector<Record> records, Test test) {
  std::erase_if(records, [&](const Record& record) { return !std::invoke(test, record); });
  return records;
}

}  // namespace evpack::verifier
