#include "format/input.h"

#include <algorithm>
#include <cstring>

#include "base/file.h"

namespace evpack::format {

std::string_view Input::At(uint64_t offset, size_t size) {
  while (!ended_ && start_ + held_.size() < offset + size) ReadMore();
  return held_.substr(std::min<uint64_t>(offset - start_, held_.size()), size);
}

void Input::ReadMore() {
  constexpr size_t kFirstSize = size_t{64} << 10;
  size_t filled = held_.size();
  if (filled == buffer_.size()) {
    const size_t spent = released_ - start_;
    filled -= spent;
    std::memmove(buffer_.data(), buffer_.data() + spent, filled);
    start_ = released_;
    // Leaving a third free pays for the next move, so that moving takes linear time overall.
    buffer_.resize(std::max({buffer_.size(), filled + filled / 2, kFirstSize}));
  }
  const size_t got = ReadSome(fd_, buffer_.data() + filled, buffer_.size() - filled, name_);
  held_ = {buffer_.data(), filled + got};
  ended_ = got == 0;
}

}  // namespace evpack::format
