#pragma once

#include <cstdint>
#include <vector>

#include "harness/runtimes/docker/container_process.h"
#include "rules/host.h"

namespace evpack::harness {

// The sockets of a container's network namespace. It can still be read once the container is gone.
// Everything here throws Error, and is for one thread at a time.
class SocketTable {
 public:
  struct Entry {
    // Whether it is bound to an address that another machine could send to, and takes anyone.
    bool IsExposed() const;

    rules::Host local;
    uint16_t port = 0;
    rules::Host remote;
    bool listens = false;
    // It is connected, and its own end is not closed.
    bool established = false;
    // 0 unless a process holds it.
    uint64_t inode = 0;
  };

  explicit SocketTable(const ContainerProcess& process);

  std::vector<Entry> Tcp() const { return Read(tcp_, "0A"); }
  std::vector<Entry> Udp() const { return Read(udp_, "07"); }
  // How many TCP connections have ever been made to it.
  uint64_t Arrivals() const;

 private:
  static std::vector<Entry> Read(const std::vector<Fd>& tables, std::string_view listening);

  std::vector<Fd> tcp_;
  std::vector<Fd> udp_;
  Fd counters_;
};

// As in `0100007F:0050`, with or without the port.
rules::Host AddressInTable(std::string_view endpoint);
bool IsLoopbackAddress(const rules::Host& address);
// The words of a line of /proc, which any number of spaces separate.
std::vector<std::string_view> ColumnsOf(std::string_view line);
// Throws Error unless all of `text` is a number.
uint64_t NumberIn(std::string_view text, int base = 10);

}  // namespace evpack::harness
