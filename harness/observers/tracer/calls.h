#pragma once

#include <fcntl.h>
#include <linux/filter.h>
#include <sys/types.h>

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "evpack/v1/records.pb.h"
#include "harness/runtimes/bubblewrap/spec.h"

// The system calls that the tracer watches, and what each one means.
namespace evpack::harness::tracing {

inline constexpr uint64_t kWriting = O_WRONLY | O_RDWR | O_CREAT | O_TRUNC;
inline constexpr int kFchmodat2 = 452;  // Since Linux 6.6, on every architecture.

// A call that waits for our answer.
struct Call {
  pid_t tid = 0;
  std::array<uint64_t, 6> args{};
  const char* name = "";
  // The caller's `Process.id`.
  uint64_t process = 0;
};

struct Answer {
  // The call fails with this. With 0 it goes ahead.
  int error = 0;
  std::vector<v1::Record> records;
  // The program that the call would start.
  std::optional<std::string> program;
};

// Holds when the argument has any of these bits.
struct AnyBit {
  unsigned arg = 0;
  uint64_t bits = 0;
};

struct Watch {
  int number = 0;
  const char* name = "";
  // Throws Unreadable.
  void (*examine)(const Call&, Answer&) = nullptr;
  // When set, the kernel lets other uses of the call through without asking.
  AnyBit only;
  // Part of the fence: examined even before recording starts.
  bool always = false;
};

std::span<const Watch> FileWatches();
std::span<const Watch> NetworkWatches();
std::span<const Watch> PrivilegeWatches();

// Whether it names a device such as /dev/null.
bool KeepsNothing(std::string_view path);
// The name in a standard query with one question (RFC 1035, 4.1), or empty.
std::string QueriedName(std::string_view query);

bool IsOpen(int number);
// The file that such a call would open for reading, through any links, if that can be told.
std::optional<FileId> FileToRead(int number, const Call& call);

// A sendmsg whose unused fourth argument is `pass` is not watched, so that the filter's own
// listener can be sent out. Throws Error.
std::vector<sock_filter> BuildFilter(std::span<const Watch> watches, uint64_t pass);

}  // namespace evpack::harness::tracing
