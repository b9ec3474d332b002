#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "review/result.h"
#include "verifier/circumstances.h"
#include "verifier/policy.h"

namespace evpack::verifier {
struct Case;
}

// Has one pack judged, and adds all that is no verdict: controls, measures and waivers.
namespace evpack::review {

struct Tallies;

struct Options {
  // The wall time at which waivers are judged.
  int64_t at = 0;
  // If set, it takes the tallies of the one pack that is verified, and the result has no detail.
  Tallies* tallies = nullptr;
  // A pack must hold each of these that is of its run.
  KeptCheckpoints checkpoints;
  // Whether to fill in those parts of the result. Neither changes a verdict.
  bool digests = false;
  bool detail = false;
  // If set, it sees each pack once that is judged.
  std::function<void(const Case&)> onlooker;
  // How many threads may read one pack. No result depends on it.
  unsigned jobs = 1;
};

// A pack that cannot be read gives a result with `error` set. `path` may be `-`. The options'
// checkpoints become a part of the circumstances.
PackResult VerifyFile(const std::string& path, const Policy& policy, const Options& options,
                      Circumstances circumstances = {});
// The descriptor stays the caller's.
PackResult VerifyOpenFile(int fd, const std::string& path, const Policy& policy,
                          const Options& options, Circumstances circumstances = {});
PackResult VerifyBytes(std::string_view pack, const Policy& policy, const Options& options);

}  // namespace evpack::review
