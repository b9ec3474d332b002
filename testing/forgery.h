#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "format/header.h"

// Streams that no honest writer would leave.
namespace evpack::testing {

// A stream's header, parts and checkpoints, each with all of its bytes.
std::vector<std::string> Parts(std::string_view stream);
std::string Joined(const std::vector<std::string>& parts);

format::StreamHeader HeaderOf(std::string_view stream);
// The note in a checkpoint's frame.
std::string NoteOf(std::string_view part);

// The same parts with every checkpoint made again, by the TestKey that the header names.
std::string SignAgain(const std::vector<std::string>& parts);

}  // namespace evpack::testing
