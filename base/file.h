#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

namespace evpack {

// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.Release()) {}
  Fd& operator=(Fd&& other) noexcept {
    Reset(other.Release());
    return *this;
  }
  ~Fd() { Reset(); }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  int Release() { return std::exchange(fd_, -1); }
  void Reset(int fd = -1);

 private:
  int fd_ = -1;
};

// These throw Error, naming the file.
Fd OpenToRead(const std::string& path);
// Returns 0 only at the end of the file.
size_t ReadSome(int fd, char* buffer, size_t size, std::string_view name);
void WriteAll(int fd, std::string_view bytes, std::string_view name);
// Refuses a file of more than `limit` bytes.
std::string ReadFile(const std::string& path, size_t limit);
// Never overwrites. The bytes are on disk when it returns.
void WriteNewFile(const std::string& path, std::string_view bytes, unsigned mode = 0666);

// So that the names in it survive a power cut. Not every file system offers this, so it never
// fails.
void TryToSyncFolder(const std::string& path);

}  // namespace evpack
