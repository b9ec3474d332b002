#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "importers/squid_conf.h"

// What Squid's other files say about an access log: how to read it, and whether it is whole.
namespace evpack::importers {

struct SquidLogSetup {
  // As SquidLogFormat takes it, and where it is from. Empty if it could be one of several.
  std::string format = "squid";
  std::string where = "--log";
  // Why requests may be missing from the log even if Squid shuts down cleanly; otherwise empty.
  std::string doubt;
};

struct AccessLog {
  std::string path;
  SquidLogSetup setup;
};

// The first log that gets each request as soon as it is over. Throws Error, with the fix, if there
// is none.
AccessLog WholeAccessLog(const squid::Conf& conf);

// The `access_log` that writes to `log` is known by its path, else by its file name, else it could
// be any. Throws Error if `configs` cannot be read.
SquidLogSetup ReadSquidLogSetup(const std::vector<std::string>& configs, const std::string& log);

// Squid's cache.log from now on. The file need not exist yet.
class CacheLog {
 public:
  explicit CacheLog(std::string path);

  // Empty if, since this was made, Squid began to serve, neither restarted nor reconfigured, and
  // exited normally, which makes it log the requests still open. Otherwise, what is amiss.
  // Without `from_first_open`, Squid may have had the access log open before this was made.
  std::string Doubt(bool from_first_open) const;

 private:
  std::string path_;
  ino_t inode_ = 0;
  uint64_t offset_ = 0;
};

}  // namespace evpack::importers
