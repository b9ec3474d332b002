#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "review/result.h"

namespace evpack::reports {

struct UsageRow {
  // `spent`, `models`, `blocked` or `stopped`.
  std::string_view label;
  std::string text;
  // A word or two if the run departs from the plan.
  std::string_view warning;
};

// What a run spent and called beside its plan, what was blocked, and what ended it. There is no row
// for what neither the plan nor the run has.
std::vector<UsageRow> RowsOf(const review::Usage& usage);

// A share, as in `25%`. A lower bound is rounded down.
std::string Percentage(const review::Measure& share);

}  // namespace evpack::reports
