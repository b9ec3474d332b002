#pragma once

#include <cstddef>
#include <functional>

#include "review/inputs.h"
#include "review/summary.h"
#include "review/verify.h"

// Verifies many packs at once. No result and no order depends on the number of jobs.
namespace evpack::review {

using TakeResult = std::function<void(const PackResult&)>;

struct BatchOptions {
  // How many threads to verify with; 0 for one on each core.
  unsigned jobs = 0;
  // Verdicts do not count towards the exit code.
  bool audit = false;
};

// Calls `verify` for each index below `count`, on up to `jobs` threads, and `take` with each result
// in order, on the caller's thread. A few results for each job are held at a time. What either
// function throws passes through, once the threads have ended.
void VerifyInOrder(size_t count, unsigned jobs, const std::function<PackResult(size_t)>& verify,
                   const TakeResult& take);

// Gives `take` a result for each pack, in order; then one with an error for each bad roster, each
// attempt without a pack, and each run that has a kept checkpoint and no pack.
Summary VerifyAll(const InputFiles& inputs, const Policy& policy, const Options& options,
                  const BatchOptions& batch, const TakeResult& take);

}  // namespace evpack::review
