#pragma once

#include <string>
#include <string_view>

#include "base/file.h"

namespace evpack::format {

// A file that appears at its path whole, or not at all. Everything here throws Error.
class DraftFile {
 public:
  enum class Mode {
    // The path must not exist.
    kCreate,
    // The path must lead to a regular file with one name, whose permissions are kept.
    kReplace,
    // The path is a folder on the file system where PublishIfAbsent will name the file.
    kUnnamed,
  };

  DraftFile(const std::string& path, Mode mode);
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;
  ~DraftFile();

  void Write(std::string_view bytes) { WriteAll(file_.get(), bytes, path_); }
  // Returns a descriptor, which stays ours, for reading what was written. Write no more after it.
  int Rewind();
  // Puts the file on disk under its path. Call once.
  void Publish();
  // For kUnnamed. Of all who try one path, one succeeds, and the others get false. The content is
  // on disk first; syncing the folder is left to the caller. It needs hard links.
  bool PublishIfAbsent(const std::string& path);

 private:
  void Open(unsigned permissions);
  // Gives the file one more name. It fails as link does.
  bool Link(const std::string& name) const;

  std::string path_;
  Mode mode_;
  std::string folder_;
  std::string temporary_;
  // Whether the file is at `temporary_`. Otherwise it has no name, and even a kill leaves nothing.
  bool named_ = false;
  Fd file_;
};

}  // namespace evpack::format
