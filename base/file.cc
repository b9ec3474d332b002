#include "base/file.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "base/error.h"

namespace evpack {

void Fd::Reset(int fd) {
  if (fd_ >= 0) close(fd_);
  fd_ = fd;
}

Fd OpenToRead(const std::string& path) {
  Fd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd) FailErrno("{}: cannot open", path);
  return fd;
}

size_t ReadSome(int fd, char* buffer, size_t size, std::string_view name) {
  while (true) {
    const ssize_t got = read(fd, buffer, size);
    if (got >= 0) return static_cast<size_t>(got);
    if (errno != EINTR) FailErrno("{}: cannot read", name);
  }
}

void WriteAll(int fd, std::string_view bytes, std::string_view name) {
  while (!bytes.empty()) {
    const ssize_t put = write(fd, bytes.data(), bytes.size());
    if (put < 0 && errno != EINTR) FailErrno("{}: cannot write", name);
    if (put > 0) bytes.remove_prefix(static_cast<size_t>(put));
  }
}

std::string ReadFile(const std::string& path, size_t limit) {
  const Fd fd = OpenToRead(path);
  std::string bytes;
  std::array<char, 16384> buffer;
  while (const size_t got = ReadSome(fd.get(), buffer.data(), buffer.size(), path)) {
    if (got > limit - bytes.size()) {
      Fail("{}: larger than the limit of {} bytes; is this the right file?", path, limit);
    }
    bytes.append(buffer.data(), got);
  }
  return bytes;
}

void WriteNewFile(const std::string& path, std::string_view bytes, unsigned mode) {
  Fd fd(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (!fd && errno == EEXIST) Fail("{}: already exists; move it away or choose another name", path);
  if (!fd) FailErrno("{}: cannot create", path);
  try {
    WriteAll(fd.get(), bytes, path);
    if (fsync(fd.get()) != 0 || close(fd.Release()) != 0) FailErrno("{}: cannot write", path);
  } catch (const Error&) {
    unlink(path.c_str());
    throw;
  }
}

void TryToSyncFolder(const std::string& path) {
  const Fd folder(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (folder) fsync(folder.get());
}

}  // namespace evpack
