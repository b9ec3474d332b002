#pragma once

#include <gtest/gtest.h>

#include <string_view>

#include "reports/report.h"
#include "testing/scenario.h"

namespace evpack::testing {

// The report on one pack.
inline std::string Shown(const review::PackResult& result, decltype(&reports::TextReport) make) {
  std::string text;
  const auto report = make({.write = [&](std::string_view piece) { text += piece; }, .packs = 1});
  report->Add(result);
  report->Finish({});
  return text;
}

// Whether the verdicts on reach, artifacts and stop are as in "PR.", where a dot is any, and the
// text report has `words`.
inline ::testing::AssertionResult Gives(const review::PackResult& result, std::string_view verdicts,
                                        std::string_view words = "") {
  const std::string report = Shown(result, reports::TextReport);
  const std::string actual = Verdicts(result);
  bool same = actual.size() == verdicts.size() && report.find(words) != std::string::npos;
  for (size_t i = 0; same && i < actual.size(); ++i)
    same = verdicts[i] == '.' || verdicts[i] == actual[i];
  return same ? ::testing::AssertionSuccess()
              : ::testing::AssertionFailure() << "\n"
                                              << result.error << report;
}

inline ::testing::AssertionResult Gives(const Scenario& run, std::string_view verdicts,
                                        std::string_view words = "") {
  return Gives(run.Verify(), verdicts, words);
}

}  // namespace evpack::testing
