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

// Whether the verdicts are those, and some finding has this code.
inline ::testing::AssertionResult Finds(const Scenario& run, std::string_view verdicts,
                                        std::string_view code) {
  const review::PackResult result = run.Verify();
  for (const verifier::Obligation* check : review::AllChecks(result)) {
    for (const verifier::Finding& finding : check->findings) {
      if (Name(finding.what.code) == code) return Gives(result, verdicts);
    }
  }
  return ::testing::AssertionFailure() << "no " << code << " in\n"
                                       << result.error << Shown(result, reports::TextReport);
}

// The value of a measure, or -1 if it is unknown.
inline double Measured(std::string_view name, const Scenario& run) {
  for (const review::Measure& measure : run.Verify().measures) {
    if (measure.name == name) return measure.known || measure.at_least ? measure.value : -1;
  }
  ADD_FAILURE() << "there is no measure " << name;
  return -1;
}

}  // namespace evpack::testing
