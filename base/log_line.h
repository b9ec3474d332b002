#pragma once

#include <string>
#include <string_view>

namespace evpack {

// One whole line, changed so that a CI runner that reads it in a log finds no command: no `::` at
// its start, and no `##[`, `##vso[` or the like anywhere. One character of each becomes `\xNN`.
std::string LogLine(std::string_view line);

}  // namespace evpack
