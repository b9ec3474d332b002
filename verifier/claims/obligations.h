#pragma once

#include "verifier/result.h"
#include "verifier/run/closure.h"
#include "verifier/run/run.h"

// One function for each obligation of spec/claims.md.
namespace evpack::verifier {

Obligation RecordsUnderstood(const Run& run);  // P2
Obligation RunBracketed(const Run& run);       // P3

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

}  // namespace evpack::verifier
