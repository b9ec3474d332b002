#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace evpack {

// Valid UTF-8 that is safe on one line of a terminal: bytes that are not UTF-8, control characters
// and invisible formatting characters become `\xNN`.
std::string Printable(std::string_view bytes);

std::string Hex(std::string_view bytes);
std::string Lower(std::string_view text);
// Without leading and trailing ASCII white space.
std::string_view Trim(std::string_view text);
// Keeps empty pieces. The views point into `text`.
std::vector<std::string_view> Split(std::string_view text, char separator);
std::string Join(const std::vector<std::string>& pieces, std::string_view separator);
// "1 stream", "3 streams", "2 processes".
std::string Count(uint64_t number, std::string_view noun);

}  // namespace evpack
