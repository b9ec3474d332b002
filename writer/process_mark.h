#pragma once

#include <sys/types.h>

#include <cstdint>

namespace evpack::writer {

// Tells the process that made it from the copies that fork makes.
class ProcessMark {
 public:
  ProcessMark();

  // Makes no system call, but misses a child of a bare `clone`, which runs no fork handlers.
  bool SeemsCopied() const;
  bool IsCopied() const;

 private:
  pid_t pid_;
  uint64_t forks_;
};

}  // namespace evpack::writer
