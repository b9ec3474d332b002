#pragma once

#include <string>

#include "evpack/v1/records.pb.h"
#include "evpack/v1/sandbox.pb.h"

// What each source of a run covers, and what it cannot see.
namespace evpack::harness {

v1::Source HarnessSource();
v1::Source TracerSource();
v1::Source ExitSource(const std::string& exit);
v1::Source ServiceSource(const v1::Sandbox::Service& service);

}  // namespace evpack::harness
