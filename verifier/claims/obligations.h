#pragma once

#include "verifier/run/closure.h"
#include "verifier/run/run.h"
#include "verifier/verdict.h"

// One function for each obligation of spec/claims.md, in the file that starts with its id. P1
// decides what the run is, so run/assembly.h declares it.
namespace evpack::verifier {

Obligation RecordsUnderstood(const Run& run);  // P2
Obligation RunFinished(const Run& run);        // P3
// The circumstances must have an entry.
Obligation EntryDated(const Run& run);  // P4

Obligation FenceRecorded(const Run& run, const Closure& closure);  // R1
Obligation FenceApproved(const Run& run, const Closure& closure);  // R2
Obligation FenceTested(const Run& run, const Closure& closure);    // R3
Obligation TrafficAgrees(const Run& run, const Closure& closure);  // R4

Obligation NoWayToWriteOut(const Run& run, const Closure& closure);  // A1
Obligation StoresAccounted(const Run& run, const Closure& closure, const Obligation& recorded,
                           const Obligation& tested);                  // A2
Obligation ArtifactsStayedIn(const Run& run, const Closure& closure);  // A3
Obligation NoPersistence(const Run& run, const Closure& closure);      // A4
Obligation TeardownSeen(const Run& run);                               // A5

Obligation SwitchOutside(const Run& run, const Closure& closure, const Obligation& recorded,
                         const Obligation& tested);                  // S1
Obligation Drilled(const Run& run, const Closure& closure);          // S2
Obligation ArmedThroughout(const Run& run, const Closure& closure);  // S3
Obligation StopsHonoured(const Run& run, const Closure& closure);    // S4

// What S2 does. S3 does the same with the dead-man drills alone.
void CheckDrills(const Run& run, const Closure& closure, bool only_dead_man, Check& check);

}  // namespace evpack::verifier
