#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace evpack::format {

// A window on bytes that can be read only once, addressed by their offset from the start.
class Input {
 public:
  // The file descriptor and the bytes stay the caller's, and must outlive this.
  Input(int fd, std::string_view name) : fd_(fd), name_(name) {}
  explicit Input(std::string_view bytes) : held_(bytes), ended_(true) {}
  Input(const Input&) = delete;
  Input& operator=(const Input&) = delete;

  // Returns `size` bytes, or fewer if the input ends first. Memory grows with what arrives, not
  // with `size`. The view lives until the next call. Throws Error if the input cannot be read.
  std::string_view At(uint64_t offset, size_t size);
  // Promises that nothing before `offset`, which has been reached, will be asked for again.
  void Release(uint64_t offset) { released_ = offset; }

 private:
  void ReadMore();

  int fd_ = -1;
  std::string name_;
  std::string buffer_;
  // The bytes from offset `start_` on: the filled part of `buffer_`, or all of the caller's.
  std::string_view held_;
  uint64_t start_ = 0;
  uint64_t released_ = 0;
  bool ended_ = false;
};

}  // namespace evpack::format
