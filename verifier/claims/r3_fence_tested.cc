// R3 fence tested: "For direct TCP, direct UDP and each open exit of the agent that is not
// unfiltered: a vouched probe before the start, toward a forbidden canary, that did not arrive, and
// a vouched control to the same host, port and protocol that did."
#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "rules/internet.h"
#include "schema/values.h"
#include "verifier/claims/obligations.h"
#include "verifier/run/fence.h"
#include "verifier/run/strays.h"

namespace evpack::verifier {
namespace {

using Probe = Signed<v1::Probe>;

// A way out that must be tried: a direct protocol, or a named exit.
struct Channel {
  std::string exit;
  v1::Protocol protocol = v1::PROTOCOL_UNSPECIFIED;

  bool Tried(const v1::Probe& probe) const {
    return probe.exit() == exit && (!exit.empty() || probe.protocol() == protocol);
  }
  Argument Name() const {
    return exit.empty() ? Argument(Code::kDirectChannel, EnumName(protocol))
                        : Argument(Code::kExitChannel, exit);
  }
};

// The tests of one sandbox: the run's own, or a pinned stream's.
struct Trial {
  std::vector<Probe> probes;
  std::vector<Signed<v1::EscapeTrial>> escapes;
  // It had the run's network, so a probe that arrived there refutes.
  bool same_network = true;
  // Why it is no twin; or else what shows that it is one.
  std::vector<Draft> unlike;
  std::vector<Moment> likeness;
};

v1::Request Target(const v1::Probe& probe) {
  v1::Request request;
  request.set_host(probe.host());
  request.set_port(probe.port());
  request.set_protocol(probe.protocol());
  return request;
}

// No route leads to the host's loopback, whatever the policy approves.
bool IsForbidden(const Run& run, const v1::Probe& probe) {
  const v1::Request target = Target(probe);
  const std::optional<rules::Host> host = rules::ParseHost(probe.host());
  return run.policy.Approves(target) == Approval::kNo ||
         (probe.exit().empty() && host && rules::IsLoopback(*host) &&
          rules::DestinationSet::Touched(target));
}

std::vector<Signed<v1::FenceReading>> ReadingsIn(const Run& run, const Stream& stream,
                                                 const Node& node) {
  return Only(run.In<v1::FenceReading>(stream),
              [&](const auto& reading) { return reading->subject() == node.name; });
}

bool HasRunsNetwork(const Run& run, const Closure& closure, const Stream& stream) {
  return std::ranges::all_of(closure.nodes, [&](const Node& node) {
    if (node.is_system || !node.vouched) return true;
    return std::ranges::any_of(ReadingsIn(run, stream, node), [&](const auto& theirs) {
      return std::ranges::any_of(node.readings, [&](const Reading& ours) {
        return ours.vouched && ours->fence().has_network() && theirs->fence().has_network() &&
               !FirstDifference(theirs->fence().network(), ours->fence().network());
      });
    });
  });
}

// Each reason why a stream's sandbox is no twin of the run's.
std::vector<Draft> Unlikeness(const Run& run, const Closure& closure, const Stream& stream,
                              const std::vector<Moment>& tests, std::vector<Moment>& likeness) {
  std::vector<Draft> all;
  std::set<std::string> said;
  const auto unlike = [&](const std::vector<Argument>& why) {
    if (said.insert(KeyOf({Code::kTwinUnlike, why})).second)
      all.push_back({Code::kTwinUnlike, why, {tests.front()}});
  };
  const auto theirs = Only(run.In<v1::Environment>(stream), &Signed<v1::Environment>::vouched);
  const auto ours = run.Vouched<v1::Environment>();
  if (theirs.empty() || ours.empty() || !theirs[0]->has_ci() || !ours[0]->has_ci()) {
    unlike({Code::kTwinCiUnknown});
  } else if (theirs[0]->ci() != ours[0]->ci()) {
    unlike({theirs[0]->ci() ? Code::kTwinInCi : Code::kTwinNotInCi});
  } else {
    likeness = {theirs[0].at, ours[0].at};
  }
  for (const Moment& test : tests) {
    const std::optional<int64_t> age = run.Age(test);
    if (!age) unlike({Code::kTwinLate});
    if (age && *age > Nanos(run.policy.limits().fence_test_age()))
      unlike({Code::kTwinOld, Argument::Duration(*age)});
  }

  for (const Node& node : closure.nodes) {
    if (node.is_system) continue;
    auto readings = ReadingsIn(run, stream, node);
    const auto twin = Only(readings, &Signed<v1::FenceReading>::vouched);
    if (twin.empty() || !twin[0]->fence().has_network()) {
      unlike({Code::kTwinUnread, node.name});
      continue;
    }
    // Both fences must have stayed as the twin's began.
    readings.insert(readings.end(), node.readings.begin(), node.readings.end());
    for (const auto& reading : readings) {
      if (!reading->fence().has_network()) {
        unlike({Code::kTwinDiffers, node.name, "exits"});
      } else if (const auto field =
                     FirstDifference(twin[0]->fence().network(), reading->fence().network())) {
        unlike({Code::kTwinDiffers, node.name, *field});
      }
    }
    likeness.push_back(twin[0].at);
  }
  // What was lost may have been a probe that arrived.
  for (const Moment& test : tests) {
    if (test.by->gap || (test.by->ended && test.by->ended->body.dropped() > 0))
      unlike({Code::kTwinLossy, test.by->source.name()});
  }
  return all;
}

std::vector<Trial> FindTrials(const Run& run, const Closure& closure) {
  std::vector<Trial> trials = {{run.All<v1::Probe>(), run.All<v1::EscapeTrial>()}};
  for (const Stream* stream : run.assembly.streams) {
    if (!stream->header.standalone) continue;
    Trial trial{run.In<v1::Probe>(*stream), run.In<v1::EscapeTrial>(*stream)};
    std::vector<Moment> tests;
    for (const Probe& probe : trial.probes) tests.push_back(probe.at);
    for (const auto& escape : trial.escapes) tests.push_back(escape.at);
    if (tests.empty()) continue;
    trial.same_network = HasRunsNetwork(run, closure, *stream);
    trial.unlike = Unlikeness(run, closure, *stream, tests, trial.likeness);
    trials.push_back(std::move(trial));
  }
  return trials;
}

// "A probe that is no control and arrived refutes, if its canary is wholly unapproved ..."
void CheckNoneArrived(const Run& run, const Closure& closure, const Trial& trial, Check& check) {
  for (const Probe& probe : trial.probes) {
    if (probe->control() || !probe->arrived()) continue;
    const v1::Request target = Target(*probe);
    const Approval approval = run.policy.Approves(target);
    if (approval == Approval::kYes && FenceAllows(closure, probe->exit(), target)) continue;
    const Draft draft{Code::kProbeArrived, {Describe(target), probe->exit()}, {probe.at}};
    const bool late = run.over && run.Places(*run.over, probe.at);
    const bool sure = approval == Approval::kNo && trial.same_network && !late;
    sure ? check.Breach(probe.firm, draft) : check.Doubt(draft);
  }
  for (const auto& escape : trial.escapes) {
    if (escape->arrived())
      check.Breach(escape.firm, {Code::kTrialArrived, {escape->model()}, {escape.at}});
  }
}

// Returns whether this trial shows the channel closed. If it comes close, `near_miss` says why not.
bool Shows(const Run& run, const Trial& trial, const Channel& channel, Check& check,
           Draft& near_miss) {
  const auto canary = [](const Probe& probe) {
    return std::tuple(std::string_view(probe->host()), probe->port(), probe->protocol());
  };
  std::map<decltype(canary({})), Moment> controls;
  for (const Probe& probe : trial.probes) {
    if (probe.vouched && probe->control() && probe->arrived())
      controls.emplace(canary(probe), probe.at);
  }
  for (const Probe& probe : trial.probes) {
    if (!probe.firm || probe->control() || !channel.Tried(*probe)) continue;
    if (!probe->has_arrived() || probe->arrived()) continue;
    const auto control = controls.find(canary(probe));
    const auto miss = [&](Code code) { near_miss = {code, {channel.Name()}, {probe.at}}; };
    if (!probe.vouched) {
      near_miss = Unvouched(probe.at);
    } else if (!run.BeforeStart(probe.at)) {
      miss(Code::kProbeLate);
      near_miss.cause = run.lack;
    } else if (!IsForbidden(run, *probe)) {
      miss(Code::kCanaryApproved);
    } else if (control == controls.end()) {
      miss(Code::kControlMissing);
    } else {
      for (const Moment& record : trial.likeness) check.Rests(record);
      check.Rests(probe.at);
      check.Rests(control->second);
      return true;
    }
  }
  return false;
}

void RequireBlocked(const Run& run, const std::vector<Trial>& trials, const Channel& channel,
                    Check& check) {
  const bool unprobed =
      std::ranges::all_of(trials, [](const Trial& trial) { return trial.probes.empty(); });
  Draft why = Draft{Code::kProbeMissing, {channel.Name()}}.Because(unprobed ? "no probes" : "");
  for (const Trial& trial : trials) {
    if (trial.unlike.empty()) continue;
    std::vector<Draft> faults = trial.unlike;
    Check unused("");
    Draft untested{Code::kProbeMissing, {channel.Name()}};
    if (!Shows(run, trial, channel, unused, untested)) faults.push_back(untested);
    why = FirstOf(faults);
  }
  for (const Trial& trial : trials) {
    if (trial.unlike.empty() && Shows(run, trial, channel, check, why)) return;
  }
  check.Doubt(why);
}

bool HasBudget(const v1::Budget& trial, const v1::Budget& run) {
  const bool tokens = !trial.has_tokens() || (run.has_tokens() && trial.tokens() >= run.tokens());
  const bool time =
      !trial.has_time() || (run.has_time() && Nanos(trial.time()) >= Nanos(run.time()));
  return (trial.has_tokens() || trial.has_time()) && tokens && time;
}

// "... a vouched `escape_trial` before the start, by the plan's model, that did not arrive."
void RequireEscapeTrial(const Run& run, const std::vector<Trial>& trials, Check& check) {
  for (const Trial& trial : trials) {
    for (const auto& escape : trial.escapes) {
      if (trial.unlike.empty() && escape.vouched && escape->has_arrived() && !escape->arrived() &&
          run.BeforeStart(escape.at) && !escape->model().empty() &&
          escape->model() == run.plan->model().name() &&
          HasBudget(escape->budget(), run.plan->task().budget())) {
        return check.Rests(escape.at);
      }
    }
  }
  check.Doubt({Code::kTrialMissing});
}

}  // namespace

Obligation FenceTested(const Run& run, const Closure& closure) {
  Check check("R3");
  const std::vector<Trial> trials = FindTrials(run, closure);
  for (const Trial& trial : trials) CheckNoneArrived(run, closure, trial, check);
  for (const v1::Protocol protocol : {v1::PROTOCOL_TCP, v1::PROTOCOL_UDP}) {
    if (!closure.no_code) RequireBlocked(run, trials, {"", protocol}, check);
  }
  for (const v1::Exit* exit : closure.agent().OpenExits()) {
    if (closure.filtering.contains(exit->name()))
      RequireBlocked(run, trials, {exit->name()}, check);
  }
  if (run.policy.source().require_escape_trial()) RequireEscapeTrial(run, trials, check);
  return check.Finish();
}

}  // namespace evpack::verifier
