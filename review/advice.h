#pragma once

#include <string>

#include "review/result.h"
#include "verifier/run/closure.h"

// What to do about a finding, where the run's harness or its policy tells more than the finding's
// code does. No verdict and no id depends on it.
namespace evpack::review {

// `path` is the pack's. The findings' causes must be linked already.
void Advise(const Run& run, const Closure& closure, const std::string& path, PackResult& pack);

// Makes one pack's advice serve another too, whose advice has the same code.
void Widen(Statement& advice, const Statement& other);

}  // namespace evpack::review
