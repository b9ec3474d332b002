#pragma once

#include <string>
#include <string_view>

// The text of a configuration file, before any syntax.
namespace evpack::config {

// Throws Error: "FILE:LINE: what".
[[noreturn]] void FailAt(std::string_view file, size_t line, std::string_view what);

// A piece of the file as a message may show it: quoted, short, printable, and never a secret key.
std::string Quote(std::string_view text);

// The text in UTF-8 with no BOM, and with every line ended by one LF. It also reads UTF-16, CRLF
// and CR. Throws Error for a binary file.
std::string CleanText(std::string_view bytes, std::string_view file);

}  // namespace evpack::config
