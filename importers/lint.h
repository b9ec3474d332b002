#pragma once

#include <vector>

#include "importers/fence.h"

namespace evpack::importers {

// The importer's own warnings, and those that any fence can earn: rules that match nothing, rules
// that earlier ones shadow, and wildcards over suffixes where anyone can get a host. In file order.
std::vector<Warning> Lint(const Imported& imported);

}  // namespace evpack::importers
