#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "evpack/v1/sandbox.pb.h"

namespace evpack::harness {

inline constexpr const char* kWorkspace = "/workspace";
inline constexpr const char* kHome = "/home/agent";
// The number by which the command knows `Spec::log`.
inline constexpr int kLogDescriptor = 4;

struct Bind {
  // On the host: absolute, with links resolved.
  std::string source;
  std::string target;
  bool writable = false;
};

// A file that the sandbox starts with, in storage of its own.
struct OwnFile {
  std::string path;
  std::string content;
  bool executable = false;
};

using FileId = std::pair<dev_t, ino_t>;
// Told of a file that a program, named by its `Process.id`, is about to open for reading. It runs
// on the tracer's thread while the call waits, and must not throw.
using Reading = std::function<void(FileId file, uint64_t process)>;

// What to build a sandbox from. It is a wish: only the fence as read back is evidence.
struct Spec {
  // Besides the system's programs and libraries. The agent has one at kWorkspace.
  std::vector<Bind> binds;
  std::vector<OwnFile> files;
  // Every variable, as NAME=value.
  std::vector<std::string> environment;
  // Resolved host paths, which need not exist. A sandbox that could see one is refused.
  std::vector<std::string> hidden;
  std::vector<std::string> command;
  // Whether the command gets our standard streams.
  bool connected = true;
  const char* directory = kWorkspace;
  // Descriptors of ours, or -1: one to take the command's output and errors, and one to log to.
  int output = -1;
  int log = -1;
  // As the plan's reader has checked them.
  v1::Sandbox::Limits limits;

  // Replaces any variable of that name.
  void Set(const std::string& name, const std::string& value) {
    std::erase_if(environment, [&](const std::string& old) { return old.starts_with(name + "="); });
    environment.push_back(name + "=" + value);
  }
  // If set, every open waits for the tracer, which is slower.
  Reading reading;
};

}  // namespace evpack::harness
