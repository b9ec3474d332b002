#include "harness/system/network_host.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "harness/system/process.h"

namespace evpack::harness {

std::vector<Fd> SocketsIn(const Fd& network, const std::vector<NetworkHost::SocketKind>& kinds) {
  // The child puts the new sockets in these ones' places.
  std::vector<Fd> places(kinds.size());
  for (Fd& place : places) place = MemoryFile();
  const bool done = RunInNamespace(network, [&] {
    for (size_t i = 0; i < kinds.size(); ++i) {
      const Fd made(socket(kinds[i].family, kinds[i].type | SOCK_CLOEXEC, 0));
      if (!made || dup3(made.get(), places[i].get(), O_CLOEXEC) < 0) return false;
    }
    return true;
  });
  if (!done) FailErrno("cannot make a socket in the sandbox's network namespace");
  return places;
}

}  // namespace evpack::harness
