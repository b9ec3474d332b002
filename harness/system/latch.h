#pragma once

#include "base/file.h"

namespace evpack::harness {

// A flag that poll can wait for.
class Latch {
 public:
  Latch();
  void Set() const;
  void Clear() const;
  bool IsSet() const;
  int fd() const { return fd_.get(); }

 private:
  Fd fd_;
};

}  // namespace evpack::harness
