#pragma once

#include <gtest/gtest.h>

#include <string_view>

#include "testing/scenario.h"
#include "verifier/report.h"

namespace evpack::testing {

// Whether the verdicts on reach, artifacts and stop are as in "PR.", where a dot is any, and the
// text report has `words`.
inline ::testing::AssertionResult Gives(const verifier::PackResult& result,
                                        std::string_view verdicts, std::string_view words = "") {
  const std::string report = verifier::TextReport({result});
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
