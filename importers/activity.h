#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "evpack/v1/activity.pb.h"

// Requests from the logs of other tools. An importer streams, in bounded memory. It calls nothing
// blocked that may have left, and passes on no header, user name, query string or fragment.
namespace evpack::importers {

// Takes what an importer finds, in the log's order. Arguments live until the call returns.
class ActivitySink {
 public:
  virtual ~ActivitySink() = default;

  virtual void OnRequest(int64_t began_wall_ns, const v1::Request& request) = 0;
  // `problem` never quotes the log, which may hold secrets.
  virtual void OnBadLine(size_t line, std::string_view problem) = 0;
};

// Sets the host, port and path from an absolute URL, or from `host:port` if the method is CONNECT.
// Returns false, and leaves them empty, if `target` names no host.
bool SetTarget(std::string_view target, v1::Request& request);
// Sets the path from all that follows the host and port in a URL.
void SetPath(std::string_view rest, v1::Request& request);

}  // namespace evpack::importers
