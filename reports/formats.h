#pragma once

#include <memory>
#include <string_view>

#include "reports/report.h"

namespace evpack::reports {

struct Format {
  std::string_view name;
  std::unique_ptr<Report> (*make)(Context);
  // It needs these parts of a PackResult, which cost time.
  bool needs_detail = false;
  bool needs_digests = false;
  // It needs Context::signer.
  bool signs = false;
};

inline constexpr Format kFormats[] = {
    {.name = "text", .make = TextReport},
    {.name = "json", .make = JsonReport},
};

}  // namespace evpack::reports
