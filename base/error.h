#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>

namespace evpack {

// Bad input or a failed system call. The message names the file, the place and the fix.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <typename... Args>
[[noreturn]] void Fail(fmt::format_string<Args...> text, Args&&... args) {
  throw Error(fmt::format(text, std::forward<Args>(args)...));
}

// As Fail, followed by ": " and the description of errno.
template <typename... Args>
[[noreturn]] void FailErrno(fmt::format_string<Args...> text, Args&&... args) {
  const int number = errno;
  throw Error(fmt::format(text, std::forward<Args>(args)...) + ": " +
              std::generic_category().message(number));
}

}  // namespace evpack
