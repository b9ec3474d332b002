#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "review/result.h"
#include "review/summary.h"

// The sentences for what the judge says. Each is safe to print on one line.
namespace evpack::reports {

std::string Words(const verifier::Statement& statement);
std::set<std::string> Words(const std::vector<verifier::Statement>& statements);
std::string Words(const review::Remark& remark);
// "entry 7 of evpack-archive/..., witnessed at 2026-01-31T08:00:00Z".
std::string Words(const verifier::LedgerPosition& position);
// "7, epoch 1, in inspect, eval Xy3".
std::string Words(const review::Sample& sample);
std::string Words(const verifier::FailedDrill& drill);

std::string MessageOf(const verifier::Finding& finding);
std::string MessageOf(const review::Group& group);
std::string FixOf(const verifier::Statement& statement);
std::string FixOf(const verifier::Finding& finding);
// These are empty if it has none.
std::string SummaryOf(const verifier::Obligation& obligation);
std::string ErrorOf(const review::PackResult& pack);

// A control's verdict: passed, unknown or failed.
std::string_view ControlName(verifier::Verdict verdict);

}  // namespace evpack::reports
