#pragma once

#include <string_view>

#include "harness/folder/folder.h"
#include "harness/harness.h"

// Early word of what will keep a run from being proven. The run goes ahead and is recorded as it
// is, because the verifier is the judge.
namespace evpack::harness {

// For a run with --via, whose requests the harness does not see.
void WarnAboutUnseenRequests(const v1::Plan& plan, const Tell& tell);

// For a run in which no proxy reads model calls.
void WarnAboutUncountedTokens(const v1::Plan& plan, std::string_view remedy, const Tell& tell);

// Goes by the folder's policy.yaml, if there is one that can be read.
void WarnAboutFence(const Folder& folder, const v1::Fence& fence, const Tell& tell);

}  // namespace evpack::harness
