#pragma once

#include <string>
#include <vector>

#include "verifier/run/closure.h"

// "Strays", in spec/claims.md.
namespace evpack::verifier {

bool MayHavePassed(const View& view, const Traffic& traffic);

// `a.example:443`, `POST a.example:80/upload`, `a lookup of a.example`. Findings' ids hold it.
std::string Describe(const v1::Request& request);
// The cause that findings about these requests share.
std::string CauseOf(const Traffic& traffic);

// Whether the vouched closure lets all of it through the exit of this name, or with none, directly.
bool FenceAllows(const Closure& closure, const std::string& exit, const v1::Request& request);

// Whether a source's subject is an exit of the vouched closure.
bool IsAtExit(const Closure& closure, const Observer& observer);

std::vector<Draft> FindStrays(const Run& run, const Closure& closure);

}  // namespace evpack::verifier
