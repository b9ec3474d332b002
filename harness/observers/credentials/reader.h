#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "base/file.h"

// Reads files where an earlier run may have left traps.
namespace evpack::harness::secrets {

// Follows no link, and takes an absolute path of any length. Sets errno if it fails.
Fd OpenWithoutLinks(std::string_view path, int flags);

// It refuses to read more than a search should, over all files.
class Reader {
 public:
  // `file` is an O_PATH descriptor. Nothing unless it is a regular file of at most `limit` bytes.
  std::optional<std::string> Read(const Fd& file, size_t limit);
  bool exhausted() const { return left_ == 0; }

  // Whether the index of the repository around the file at `path` has these very bytes, under any
  // name. So a tracked file that was since filled in is not tracked, and a copy of one is.
  bool IsTracked(const std::string& path, std::string_view bytes);

 private:
  void LoadIndex(const std::string& dot_git);

  size_t left_ = size_t{1} << 30;
  // Of the repository that was last asked about.
  std::string dot_git_;
  std::set<std::string, std::less<>> blobs_;
};

}  // namespace evpack::harness::secrets
