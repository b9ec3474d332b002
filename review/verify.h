#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "verifier/evidence/checkpoints.h"
#include "verifier/evidence/receipt.h"
#include "verifier/policy.h"
#include "verifier/result.h"

namespace evpack::verifier {

class Run;
struct Evidence;
struct Facts;

struct Options {
  // The wall time at which waivers are judged.
  int64_t at = 0;
  // If set, it takes the facts of the one pack that is verified, and the result has no detail.
  Facts* facts = nullptr;
  // A pack must hold each of these that is of its run.
  KeptCheckpoints checkpoints;
  // Whether to fill in those parts of the result. Neither changes a verdict.
  bool digests = false;
  bool detail = false;
  // If set, it sees each pack once the claims are judged, and may add to the result.
  std::function<void(const Evidence&, const Run&, PackResult&)> onlooker;
  // How many threads may read one pack. No result depends on it.
  unsigned jobs = 1;
};

// A pack that cannot be read gives a result with `error` set. `path` may be `-`. The listing is
// from the pack's receipt, or from an audit.
PackResult VerifyFile(const std::string& path, const Policy& policy, const Options& options,
                      const std::optional<Listing>& listing = {});
// The descriptor stays the caller's.
PackResult VerifyOpenFile(int fd, const std::string& path, const Policy& policy,
                          const Options& options, const std::optional<Listing>& listing = {});
PackResult VerifyBytes(std::string_view pack, const Policy& policy, const Options& options);

// Marks the findings that the policy waives at the wall time `at`. Verifying does so, and it is
// needed again only for a finding that is added later.
void ApplyWaivers(const Policy& policy, int64_t at, PackResult& pack);

}  // namespace evpack::verifier
