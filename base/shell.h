#pragma once

#include <string>

namespace evpack {

// A word as a shell must be given it.
std::string ShellWord(const std::string& word);

}  // namespace evpack
