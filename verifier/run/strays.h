#pragma once

#include <string>
#include <vector>

#include "verifier/run/closure.h"

namespace evpack::verifier {

// Whether these requests may have left the sandbox. An outside source that watches no exit and sees
// only attempts says nothing either way.
bool MayHavePassed(const View& view, const Traffic& traffic);

// `a.example:443`, `POST a.example:80/upload`, `a lookup of a.example`.
std::string Describe(const v1::Request& request);

// Traffic that the legs of the closure do not account for, which shows that a fence is not what it
// was recorded to be.
std::vector<Draft> FindStrays(const Run& run, const Closure& closure);

}  // namespace evpack::verifier
