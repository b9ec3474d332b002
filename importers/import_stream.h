#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "evpack/writer.h"
#include "importers/fence.h"

namespace evpack::importers {

struct LogFile {
  // `squid` or `har`.
  std::string kind;
  // `-` is standard input.
  std::string path;
};

struct ImportOptions {
  std::string output;
  StreamOptions stream;
  // By kind.
  std::map<std::string, FenceQuery> fences;
  std::vector<LogFile> logs;
  // For Squid logs, in place of what the configuration says.
  std::string logformat;
  // Whether the agent could have changed the input. Unless set, that holds for a HAR alone.
  std::optional<bool> inside;
  // Watch a running Squid. `logs` must then hold just its pipe.
  bool follow = false;
  // That Squid's cache.log, or empty.
  std::string cache_log;
};

// Writes one sealed stream, and tells of bad lines, warnings and the result. Throws Error, and then
// leaves no file, unless it was following. Following handles SIGINT and SIGTERM, so the process
// must have no other thread.
void ImportStream(const ImportOptions& options, const Key& key,
                  const std::function<void(const std::string&)>& tell);

}  // namespace evpack::importers
