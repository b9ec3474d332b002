#include "harness/system/latch.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "base/error.h"

namespace evpack::harness {

Latch::Latch() : fd_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!fd_) FailErrno("cannot make an eventfd");
}

void Latch::Set() const { eventfd_write(fd(), 1); }

void Latch::Clear() const {
  eventfd_t count = 0;
  eventfd_read(fd(), &count);
}

bool Latch::IsSet() const {
  pollfd entry{fd(), POLLIN, 0};
  return poll(&entry, 1, 0) != 0;
}

}  // namespace evpack::harness
