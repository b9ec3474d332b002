#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "harness/harness.h"

namespace evpack::harness {

// A Tell that prints to standard error, for the warnings of jobs whose own Tell gives their result.
void TellAside(const std::string& line);

// Passes lines to a Tell that may block, as one does whose pipe the agent has filled. Any thread
// may use it.
class Aside {
 public:
  // A thread that is stuck in `tell` is left behind, so `tell` must refer to nothing that ends.
  explicit Aside(Tell tell);
  Aside(const Aside&) = delete;
  Aside& operator=(const Aside&) = delete;
  ~Aside();

  // Waits a moment for the line to be out, unless an earlier one is stuck.
  void Say(const std::string& line);
  // Waits at most this long for all to be out.
  void Drain(int64_t patience_ns);

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace evpack::harness
