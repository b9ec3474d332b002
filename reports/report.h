#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "verifier/result.h"

namespace evpack::verifier {

// Each report states these.
inline constexpr std::array<std::string_view, 5> kNeverProven = {
    "that the kernel and the enforcers have no bugs", "that trusted signers are honest",
    "that a person holds a supervisor's key", "the absence of covert channels", "intent"};

std::string TextReport(const std::vector<PackResult>& packs);
std::string JsonReport(const std::vector<PackResult>& packs);

}  // namespace evpack::verifier
