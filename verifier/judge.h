#pragma once

#include "verifier/run/assembly.h"
#include "verifier/run/closure.h"
#include "verifier/run/run.h"
#include "verifier/verdict.h"

namespace evpack::verifier {

// One pack, from its evidence to its verdicts, in the order of the members. The arguments must
// outlive it. With an inclusion among the circumstances, the evidence must have its identity.
struct Case {
  Case(Evidence& collected, const Policy& policy, const Circumstances& circumstances);
  Case(const Case&) = delete;
  Case& operator=(const Case&) = delete;

  const Evidence& evidence;
  const Assembly assembly;
  const Run run;
  const Closure closure;
  const Judgement judgement;
};

}  // namespace evpack::verifier
