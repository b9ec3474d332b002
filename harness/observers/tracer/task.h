#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/file.h"

// Looks into a thread of the sandbox from outside. Ids are those of our own pid namespace.
namespace evpack::harness::tracing {

// Thrown when a call's argument cannot be examined. With an `error`, the argument is bad and the
// call is failed as the kernel would fail it. With 0, we were not allowed to look.
struct Unreadable {
  int error = 0;
};

// Where the kernel placed a program's code, stack and arguments. Exec draws it anew, and forks and
// threads inherit it.
using Layout = std::array<uint64_t, 5>;

struct TaskState {
  pid_t parent = 0;
  // With the id, this tells a thread from an earlier one.
  uint64_t started = 0;
  bool dead = false;
  // It has run no exec since it was forked.
  bool forked = false;
  // Starts with 0 while a program is being loaded or torn down.
  Layout layout{};
};

// These return nothing, or 0, for a thread that is gone.
std::optional<TaskState> ReadState(pid_t tid);
std::string ReadProc(pid_t tid, std::string_view name);
uint64_t StatusNumber(pid_t tid, std::string_view field);

// These throw Unreadable.
void ReadMemory(pid_t tid, uint64_t address, void* out, size_t size);
std::string ReadPath(pid_t tid, uint64_t address);
// What a descriptor or AT_FDCWD stands for. Only files have names that start with `/`.
std::string DescriptorPath(pid_t tid, int fd);
Fd BorrowDescriptor(pid_t tid, int fd);

template <typename T>
T ReadValue(pid_t tid, uint64_t address) {
  T value;
  ReadMemory(tid, address, &value, sizeof value);
  return value;
}

}  // namespace evpack::harness::tracing
