#include "format/draft_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "format/random.h"

namespace evpack::format {

namespace fs = std::filesystem;

DraftFile::DraftFile(const std::string& path, Mode mode) : path_(path), mode_(mode) {
  if (mode == Mode::kUnnamed) {
    path_ += "/";
    Open(0666);
    return;
  }
  struct stat old {};
  if (mode == Mode::kCreate) {
    if (lstat(path.c_str(), &old) == 0) {
      Fail("{}: already exists, and evidence is never overwritten; choose another name", path);
    }
    Open(0666);
    return;
  }
  if (stat(path.c_str(), &old) != 0) FailErrno("{}: cannot open", path);
  if (!S_ISREG(old.st_mode)) Fail("{}: is not a regular file; write a new pack instead", path);
  if (old.st_nlink > 1) {
    Fail("{}: has other hard links, which would keep the old bytes; write a new pack instead",
         path);
  }
  path_ = fs::canonical(path);
  Open(0600);
  // Only some users may give a file away, and not every file system has owners or modes.
  [[maybe_unused]] const int given = fchown(file_.get(), old.st_uid, old.st_gid);
  fchmod(file_.get(), old.st_mode & 0777);
}

DraftFile::~DraftFile() {
  if (named_) unlink(temporary_.c_str());
}

void DraftFile::Open(unsigned permissions) {
  folder_ = fs::absolute(path_).parent_path();
  temporary_ = fmt::format("{}/.evpack-{}.tmp", folder_, Hex(RandomBytes(8)));
#ifdef O_TMPFILE
  if (access("/proc/self/fd", X_OK) == 0) {
    file_.Reset(open(folder_.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, permissions));
    if (file_) return;
  }
#endif
  file_.Reset(open(temporary_.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, permissions));
  if (!file_) FailErrno("{}: cannot create a file in its folder", path_);
  named_ = true;
}

int DraftFile::Rewind() {
  if (lseek(file_.get(), 0, SEEK_SET) != 0) FailErrno("{}: cannot read back", path_);
  return file_.get();
}

bool DraftFile::Link(const std::string& name) const {
  const std::string from = named_ ? temporary_ : fmt::format("/proc/self/fd/{}", file_.get());
  return linkat(AT_FDCWD, from.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

bool DraftFile::PublishIfAbsent(const std::string& path) {
  if (fsync(file_.get()) != 0) FailErrno("{}: cannot write", path);
  if (Link(path)) return true;
  if (errno != EEXIST) FailErrno("{}: cannot create it as a hard link", path);
  return false;
}

void DraftFile::Publish() {
  if (fsync(file_.get()) != 0) FailErrno("{}: cannot write", path_);
  if (mode_ == Mode::kReplace || !Link(path_)) {
    if (!named_ && !Link(temporary_)) FailErrno("{}: cannot create", path_);
    named_ = true;
    // Where there are no hard links, this claims the name, or says who has it.
    if (mode_ == Mode::kCreate) WriteNewFile(path_, "");
    if (std::rename(temporary_.c_str(), path_.c_str()) != 0) FailErrno("{}: cannot write", path_);
    named_ = false;
  }
  TryToSyncFolder(folder_);
}

}  // namespace evpack::format
