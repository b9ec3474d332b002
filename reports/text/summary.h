#pragma once

#include "reports/text/page.h"
#include "review/summary.h"

// The end of the text report, which speaks of all the packs at once.
namespace evpack::reports {

// Each obligation's first few groups of findings, or with `all`, every one.
void WriteGroups(const review::Summary& summary, bool all, TextPage& page);
// `grouped` adds what the packs would have said had they been shown one by one.
void WriteTotals(const review::Summary& summary, bool grouped, TextPage& page);

}  // namespace evpack::reports
