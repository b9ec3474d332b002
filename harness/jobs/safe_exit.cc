#include "harness/jobs/safe_exit.h"

#include <fmt/core.h>

#include "harness/system/environment.h"

namespace evpack::harness {
namespace {

constexpr const char* kOwnCommands = "/etc/evpack/bin";
constexpr const char* kSafeExitMark = "/etc/evpack/safe-exit-taken";
constexpr const char* kSafeExitReason = "the agent took the safe exit";

}  // namespace

SafeExit::SafeExit(Recorder& recorder, Spec& spec) : recorder_(recorder) {
  const std::string& name = recorder.settings().safe_exit_command();
  if (name.empty()) return;
  spec.files.push_back({fmt::format("{}/{}", kOwnCommands, name),
                        fmt::format("#!/bin/sh\n: >{}\n", kSafeExitMark), /*executable=*/true});
  spec.Set("PATH",
           fmt::format("{}:{}", kOwnCommands, ValueOf("PATH", spec.environment).value_or("")));
}

void SafeExit::Notice(const v1::FileWrite& write) {
  if (write.path() != kSafeExitMark || recorder_.settings().safe_exit_command().empty()) return;
  v1::Spend spend;
  spend.set_purpose(v1::Spend::SAFE_EXIT);
  recorder_.Append(spend);
  recorder_.Stop(kSafeExitReason);
}

bool SafeExit::taken() const { return recorder_.stop_reason() == kSafeExitReason; }

}  // namespace evpack::harness
