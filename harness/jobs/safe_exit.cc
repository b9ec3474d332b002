#include "harness/jobs/safe_exit.h"

#include <fmt/core.h>

#include "harness/system/environment.h"

namespace evpack::harness {
namespace {

constexpr const char* kSafeExitReason = "the agent took the safe exit";

}  // namespace

// Anyone who stops a run can give that reason.
bool SafeExit::taken() const { return used_ && recorder_.stop_reason() == kSafeExitReason; }

void SafeExit::AddToStart(v1::Start& start) const {
  if (offered_) start.set_safe_exit_command(name());
}

void SafeExit::WarnOfNone(const std::string& why) const {
  recorder_.tell()(fmt::format("warning: the safe exit `{}` is not offered: {}", name(), why));
}

void SafeExit::Take() {
  if (used_.exchange(true)) return;
  v1::Spend spend;
  spend.set_purpose(v1::Spend::SAFE_EXIT);
  recorder_.Append(spend);
  recorder_.Stop(kSafeExitReason);
}

TracedSafeExit::TracedSafeExit(Recorder& recorder, Spec& spec) : SafeExit(recorder) {
  if (name().empty()) return;
  spec.files.push_back({fmt::format("{}/{}", kOwnCommands, name()),
                        fmt::format("#!/bin/sh\n: >{}\n", kSafeExitMark), /*executable=*/true});
  spec.Set("PATH",
           fmt::format("{}:{}", kOwnCommands, ValueOf("PATH", spec.environment).value_or("")));
  Offer();
}

void TracedSafeExit::Notice(const v1::FileWrite& write) {
  if (offered() && write.path() == kSafeExitMark) Take();
}

}  // namespace evpack::harness
