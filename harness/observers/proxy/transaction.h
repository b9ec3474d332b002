#pragma once

#include "harness/observers/proxy/session.h"

namespace evpack::harness {

// Serves an HTTP request whose head has been read, and whose body `reader` is to read. Returns
// whether another may follow. Throws if the connection broke or was stopped.
bool ServeRequest(Session& session, Attempt attempt, HttpHead head, const HttpTarget& target,
                  HttpReader& reader);

}  // namespace evpack::harness
