#pragma once

#include "harness/observers/proxy/session.h"

namespace evpack::harness {

// Serves a CONNECT: refuses it, passes its bytes on until it ends, or opens it. Returns true for
// the last, and requests follow. Throws if the connection broke or was stopped.
bool ServeTunnel(Session& session, Attempt attempt, const HttpTarget& target);

}  // namespace evpack::harness
