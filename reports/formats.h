#pragma once

#include <memory>
#include <string_view>

#include "reports/report.h"

namespace evpack::reports {

std::unique_ptr<Report> SarifReport(Context context);
std::unique_ptr<Report> JunitReport(Context context);
std::unique_ptr<Report> MarkdownReport(Context context);
std::unique_ptr<Report> AttestationReport(Context context);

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
    {.name = "sarif", .make = SarifReport},
    {.name = "junit", .make = JunitReport},
    {.name = "markdown", .make = MarkdownReport},
    {.name = "html", .make = HtmlReport, .needs_detail = true, .needs_digests = true},
    {.name = "attestation", .make = AttestationReport, .needs_digests = true, .signs = true},
};

}  // namespace evpack::reports
