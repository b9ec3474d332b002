#pragma once

#include <string>

#include "review/overview.h"

namespace evpack::reports {

// As `evpack info` prints it.
std::string OverviewText(const review::Overview& overview);

}  // namespace evpack::reports
