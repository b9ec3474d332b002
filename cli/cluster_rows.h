#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "review/archived.h"

namespace evpack::review {
struct TallyRow;
}

// The rows of a cluster audit's tables, as JSON lines. python/evpack/cluster/_tables.py has the
// same columns, and refuses any other. Times are microseconds, and a day is counted from 1970.
namespace evpack::cli {

inline constexpr std::string_view kTallyTables[] = {"destinations", "artifacts", "credentials"};

// The row's position in kTallyTables.
size_t TableOf(const review::TallyRow& row);
std::string TallyLine(const std::string& pack_id, const review::TallyRow& row);

// `pack` is null if the result is about no pack of the ledger.
std::string VerdictLine(const review::PackResult& result, const format::ArchivedPack* pack,
                        const std::vector<std::string>& omissions);

}  // namespace evpack::cli
