#pragma once

#include <functional>
#include <optional>
#include <string>

#include "harness/folder/folder.h"
#include "harness/harness.h"

// Early word of what will keep a run from being proven. The run goes ahead and is recorded as it
// is, because the verifier is the judge.
namespace evpack::harness {

// The latest drill, if there is one that can be read.
std::optional<SignedStream> DrillOrWarning(const Folder& folder, const Tell& tell);
// The same for the drill that `find` gives. `absence` says what is lacking if it gives none.
std::optional<SignedStream> DrillOrWarning(const std::function<std::optional<SignedStream>()>& find,
                                           const std::string& absence, const std::string& fix,
                                           const Tell& tell);

// For a run with --via, whose requests the harness does not see.
void WarnAboutUnseenRequests(const v1::Plan& plan, const Tell& tell);

// Goes by the folder's policy.yaml, if there is one that can be read.
void WarnAboutFence(const Folder& folder, const v1::Fence& fence, const Tell& tell);

}  // namespace evpack::harness
