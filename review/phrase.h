#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "review/result.h"

namespace evpack::review {

// The pattern of a phrase that is an argument.
using PatternOf = std::string_view (*)(Code);

// A pattern with its arguments put in. One that is missing counts as empty.
//
//   {0}         the first argument; a line of a file is " (FILE:LINE)"
//   {0 record}  a number with its noun, as in "3 records"
//   {0?}        nothing
//   <A> <A|B>   A, unless an argument in it is empty; then nothing, or B
std::string Fill(std::string_view pattern, const std::vector<Argument>& arguments,
                 PatternOf phrases);

}  // namespace evpack::review
