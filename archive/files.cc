#include "archive/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <memory>

#include "archive/ledger.h"
#include "base/error.h"

namespace evpack::archive {
namespace {

constexpr size_t kLargestSmallFile = 8192;

bool IsAbsence(int error) { return error == ENOENT || error == ENOTDIR; }

void SyncFolder(const std::string& folder) {
  // Some file systems cannot sync a folder, and say so with EINVAL.
  if (fsync(OpenToRead(folder).get()) != 0 && errno != EINVAL) FailErrno("{}: cannot sync", folder);
}

void ListBelow(const std::string& folder, const std::string& path,
               std::vector<std::string>& files) {
  for (const std::string& name : NamesIn(folder + "/" + path)) {
    const std::string below = path + "/" + name;
    std::error_code ignored;
    if (is_directory(std::filesystem::symlink_status(folder + "/" + below, ignored))) {
      ListBelow(folder, below, files);
    } else {
      files.push_back(below);
    }
  }
}

}  // namespace

bool Exists(const std::string& file) {
  struct stat status {};
  if (lstat(file.c_str(), &status) == 0) return true;
  if (!IsAbsence(errno)) FailErrno("{}: cannot open", file);
  return false;
}

std::vector<std::string> NamesIn(const std::string& folder) {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
  if (!listing && IsAbsence(errno)) return {};
  if (!listing) FailErrno("{}: cannot list", folder);
  std::vector<std::string> names;
  while (true) {
    errno = 0;
    const dirent* found = readdir(listing.get());
    if (found == nullptr) break;
    const std::string_view name = found->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  if (errno != 0) FailErrno("{}: cannot list", folder);
  return names;
}

std::vector<std::string> FilesBelow(const std::string& folder, std::string_view path) {
  std::vector<std::string> files;
  ListBelow(folder, std::string(path), files);
  return files;
}

Fd OpenIfThere(const std::string& file) {
  // A named pipe must not make this wait.
  Fd fd(open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  if (!fd && IsAbsence(errno)) return fd;
  struct stat status {};
  if (!fd || fstat(fd.get(), &status) != 0) FailErrno("{}: cannot open", file);
  if (!S_ISREG(status.st_mode)) FailDamaged(file, "is not a regular file");
  return fd;
}

std::optional<std::string> ReadSmallFile(const std::string& file) {
  const Fd fd = OpenIfThere(file);
  if (!fd) return std::nullopt;
  std::string text(kLargestSmallFile, '\0');
  size_t size = 0;
  while (const size_t got = ReadSome(fd.get(), text.data() + size, text.size() - size, file)) {
    size += got;
    if (size == text.size()) FailDamaged(file, "is larger than any file of a ledger");
  }
  return text.substr(0, size);
}

void MakeFolders(const std::string& folder) {
  if (Exists(folder)) return;
  const std::string above = std::filesystem::absolute(folder).parent_path();
  MakeFolders(above);
  if (mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST) FailErrno("{}: cannot create", folder);
  SyncFolder(above);
}

void SyncPath(const std::string& folder, const std::string& path) {
  for (std::filesystem::path above = path; !above.empty();) {
    above = above.parent_path();
    SyncFolder(folder + "/" + above.string());
  }
}

bool PublishOnce(format::DraftFile& draft, const std::string& folder, const std::string& path) {
  const std::filesystem::path file = folder + "/" + path;
  MakeFolders(file.parent_path());
  const bool published = draft.PublishIfAbsent(file);
  SyncPath(folder, path);
  return published;
}

bool WriteOnce(const std::string& folder, const std::string& path, std::string_view bytes) {
  format::DraftFile draft(folder, format::DraftFile::Mode::kUnnamed);
  draft.Write(bytes);
  return PublishOnce(draft, folder, path);
}

}  // namespace evpack::archive
