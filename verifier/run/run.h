#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "verifier/claims/check.h"
#include "verifier/evidence/evidence.h"
#include "verifier/policy.h"
#include "verifier/run/assembly.h"

namespace evpack::verifier {

// A record that was kept whole. It reads as a pointer to the record's body.
template <typename Body>
struct Fact {
  const Body* body = nullptr;
  Moment at;
  bool firm = false;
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

// The evidence of one run, across its streams. It points into the Evidence and the Policy.
class Run {
 public:
  Run(const Assembly& assembly, const Policy& judged_by);

  const Policy& policy;
  const std::vector<const Stream*> streams;
  const std::string id;
  const bool sealed;
  const int64_t skew;
  const std::optional<LedgerPlace> archived;

  // The records of the run's own streams, in order within each.
  template <typename Body>
  std::vector<Fact<Body>> All() const {
    return Select<Body>([](const Kept& kept) { return !kept.at.by->stream->header.standalone; });
  }
  template <typename Body>
  std::vector<Fact<Body>> Firm() const {
    auto facts = All<Body>();
    std::erase_if(facts, [](const Fact<Body>& fact) { return !fact.firm; });
    return facts;
  }
  // With those of the pinned streams.
  template <typename Body>
  std::vector<Fact<Body>> Anywhere() const {
    return Select<Body>([](const Kept&) { return true; });
  }
  template <typename Body>
  std::vector<Fact<Body>> In(const Stream& stream) const {
    return Select<Body>([&](const Kept& kept) { return kept.at.by->stream == &stream; });
  }

  // Of the run's own streams.
  const std::vector<View>& views() const { return views_; }
  // The first plan, or an empty one.
  const v1::Plan& plan() const { return *plan_; }

  // These are firm.
  std::optional<Moment> start;
  std::optional<Moment> end;
  // The first teardown, and the first record of either kind, that found no process alive.
  std::optional<Moment> teardown;
  std::optional<Moment> finish;

  bool Before(const Moment& a, const Moment& b) const { return verifier::Before(a, b, skew); }
  Interval Elapsed(const Moment& a, const Moment& b) const { return verifier::Elapsed(a, b, skew); }
  bool BeforeStart(const Moment& moment) const { return start && Before(moment, *start); }
  // How long before the start a pinned record was written, at most; nothing if it may be later.
  std::optional<int64_t> Age(const Moment& moment) const;
  // The latest that the wall clock can have stood when the run finished.
  int64_t LastWallTime() const;

  // Requires an outside source with this coverage, and this subject if one is given, and that every
  // such source watched the whole run and lost nothing. `what` completes "nobody outside the
  // sandbox watched ...".
  bool RequireWatch(Check& check, v1::Coverage coverage, const std::optional<std::string>& subject,
                    const std::string& what) const;
  bool Watched(v1::Coverage coverage, const std::optional<std::string>& subject = {}) const;
  // The same, of one source.
  bool RequireWatchBy(Check& check, const Observer& observer, v1::Coverage coverage,
                      const std::string& what) const;
  // The outside sources that may vouch for it; failing those, the others that claim to.
  std::vector<const Observer*> Watchers(v1::Coverage coverage,
                                        const std::optional<std::string>& subject) const;

 private:
  template <typename Body, typename Filter>
  std::vector<Fact<Body>> Select(Filter wanted) const {
    std::vector<Fact<Body>> facts;
    const auto found = kept_.find(Body::descriptor());
    if (found == kept_.end()) return facts;
    for (const Kept* kept : found->second) {
      if (!wanted(*kept)) continue;
      facts.push_back(
          {static_cast<const Body*>(kept->body.get()), kept->at, kept->firm, kept->chain});
    }
    return facts;
  }

  void FindLifecycle();
  // Why a source cannot vouch for the whole run, if it cannot.
  std::optional<Draft> Lapse(const Observer& observer, v1::Coverage coverage,
                             const std::string& what) const;

  std::unordered_map<const google::protobuf::Descriptor*, std::vector<const Kept*>> kept_;
  std::vector<View> views_;
  const v1::Plan* plan_ = &v1::Plan::default_instance();
};

template <typename Body>
bool NoSurvivors(const Fact<Body>& fact) {
  return fact->has_survivors() && fact->survivors() == 0;
}

}  // namespace evpack::verifier
