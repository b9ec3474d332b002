#pragma once

#include <string_view>

namespace evpack::rules {

// Whether persistence list 2 calls this value harmless for a git setting. `key` is as
// `git config --list` prints it.
bool IsPlainValue(std::string_view key, std::string_view value);

}  // namespace evpack::rules
