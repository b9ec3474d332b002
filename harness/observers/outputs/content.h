#pragma once

#include <sys/types.h>

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/file.h"

// Opens and reads files in folders that the agent may have shaped to defeat the reader. Paths are
// absolute. Nothing here throws, or follows a link unless it says so.
namespace evpack::harness::scanning {

// Gives the owner `access` (R_OK, X_OK) to a file for as long as it lives, if that is lacking.
class Lift {
 public:
  Lift(const Fd& file, mode_t mode, int access);
  Lift(const Lift&) = delete;
  Lift& operator=(const Lift&) = delete;
  ~Lift();

  // The caller puts the mode back instead, if this returns true.
  bool Release() { return std::exchange(lifted_, false); }

 private:
  std::string path_;
  mode_t mode_;
  bool lifted_ = false;
};

std::string ProcPath(const Fd& fd);

// Modes are lifted only while nothing else runs there.
enum class Locks { kLift, kRespect };

// An O_PATH descriptor, or none.
Fd OpenPath(const std::string& path, Locks locks);
// None unless it is a regular file.
Fd OpenRegular(const std::string& path, Locks locks);
// Nothing if it is no regular file, or has more than `limit` bytes.
std::optional<std::string> ReadRegular(const std::string& path, size_t limit, Locks locks);

// Where `path` leads from the folder `from`, which holds no link. It need not exist. Each link that
// is passed is added to `links`.
std::string FollowLinks(const std::string& from, std::string_view path,
                        std::vector<std::string>* links = nullptr);

// The parent of `/a` is empty, so that a parent, a slash and a name always make the path.
inline std::string ParentOf(std::string_view path) {
  return std::string(path.substr(0, path.rfind('/')));
}
inline std::string_view LastName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

}  // namespace evpack::harness::scanning
