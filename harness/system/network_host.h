#pragma once

#include "base/file.h"

namespace evpack::harness {

// A sandbox in whose network the harness can listen and connect. That is all that a proxy or a
// probe needs of a runtime.
class NetworkHost {
 public:
  // A socket of ours in the sandbox's network namespace, as socket(2) takes them. Any thread may
  // call it. Throws Error.
  virtual Fd Socket(int family, int type) const = 0;

 protected:
  ~NetworkHost() = default;
};

}  // namespace evpack::harness
