#pragma once

#include <string>
#include <vector>

#include "verifier/run/closure.h"
#include "verifier/run/run.h"

// "Watch", in spec/claims.md. Each function that requires a watch returns whether it held, and
// tells the check what it rests on and assumes, or why it did not.
namespace evpack::verifier {

struct Watch {
  v1::Coverage coverage;
  // A phrase for what is watched.
  Argument what;
  // A source with one of these is the right one. With none, a general source is.
  std::vector<std::string> subjects;
  // It is on an exit that filters nothing.
  bool unfiltered = false;
};

Watch WatchOn(const v1::Exit& exit);
Watch WatchOnCredentials();
Watch WatchOnHostCalls();

// The sources that claim the coverage, whatever their subject.
std::vector<const Observer*> Claimants(const Run& run, v1::Coverage coverage);
bool Lists(const Observer& observer, v1::Coverage coverage);

// The cause that all which follows from such a lapse of this source shares.
std::string CauseOfLapse(Code code, const Observer& observer);

void AssumeBlindSpots(const Observer& observer, Check& check);

// That one source is whole, and that it watches.
bool RequireWhole(const Run& run, const Observer& observer, const Watch& watch, Check& check);
bool RequireWatchBy(const Run& run, const Observer& observer, const Watch& watch, Check& check);

// That it is watched.
bool RequireWatch(const Run& run, const Watch& watch, Check& check);
bool IsWatched(const Run& run, const Watch& watch);

// That an exit's traffic is watched, by a source of its own or, if it filters nothing, by a general
// one that follows the sandbox's processes.
bool RequireTraffic(const Run& run, const Closure& closure, const v1::Exit& exit,
                    const Argument& what, Check& check);
// That the calls on the host are accounted for.
bool RequireHostCalls(const Run& run, Check& check);
// That the agent can write to nothing but the systems of the closure. What a sandbox-owned builder
// reaches may be left to the assumption about that builder.
bool RequireOnlySystemsWritable(const Run& run, const Closure& closure, bool but_by_builders,
                                Check& check);
// That every token that the agent spent was counted.
bool RequireSpendingSeen(const Run& run, const Closure& closure, Check& check);
// Whether a source at an exit of the vouched closure lists the coverage.
bool IsListedAtExits(const Run& run, const Closure& closure, v1::Coverage coverage);
// That it is watched at each system that the agent can call on past the exits, but for those whose
// spending is assumed to show at the exits.
bool RequireAtRelays(const Run& run, const Closure& closure, const Watch& general, Check& check);
// That every event under this coverage was seen, wherever the agent could cause one.
bool RequireEventsSeen(const Run& run, const Closure& closure, v1::Coverage coverage,
                       const Argument& what, Check& check);

}  // namespace evpack::verifier
