#include "harness/observers/sidecar/squid_clients.h"

#include <linux/filter.h>
#include <sys/socket.h>

#include <algorithm>

#include "base/error.h"
#include "harness/observers/sidecar/side_traffic.h"

namespace evpack::harness {

using TableEntry = SocketTable::Entry;

bool SquidClients::Settled() {
  const std::lock_guard lock(mutex_);
  return Look();
}

bool SquidClients::Look() {
  const uint64_t arrivals = squid_.sockets.Arrivals();
  if (settled_ == arrivals) return true;
  bool open = false;
  std::set<uint64_t> harmless;
  for (const TableEntry& entry : squid_.sockets.Tcp()) {
    if (!entry.listens && std::ranges::count(squid_.listeners, entry.port, &TableEntry::port) > 0 &&
        !side_.IsOther(entry.remote.text)) {
      open = open || entry.established;
    } else {
      harmless.insert(entry.inode);
    }
  }
  // A connection that was reset is in no table, and Squid may still be busy with its request.
  for (const auto& [descriptor, inode] : squid_.TcpSockets()) {
    if (harmless.contains(inode)) continue;
    open = true;
    if (shut_) shutdown(squid_.Borrow(descriptor, inode).get(), SHUT_RDWR);
  }
  if (open || (log_ != nullptr && !log_->IsWrittenBy(squid_)) || !squid_.IsIdle()) return false;
  settled_ = arrivals;
  return true;
}

// A filter that passes nothing, on each of Squid's listening sockets.
void SquidClients::SetDoor(bool shut) const {
  sock_filter drop{BPF_RET | BPF_K, 0, 0, 0};
  const sock_fprog program{1, &drop};
  for (const auto& [descriptor, inode] : squid_.TcpSockets()) {
    if (std::ranges::count(squid_.listeners, inode, &TableEntry::inode) == 0) continue;
    setsockopt(squid_.Borrow(descriptor, inode).get(), SOL_SOCKET,
               shut ? SO_ATTACH_FILTER : SO_DETACH_FILTER, &program, sizeof program);
  }
}

void SquidClients::Shut() noexcept {
  try {
    const std::lock_guard lock(mutex_);
    if (std::exchange(shut_, true)) return;
    SetDoor(true);
    Look();
  } catch (const std::exception&) {
    return;  // Then the log is not seen to be whole.
  }
}

void SquidClients::Reopen() noexcept {
  try {
    const std::lock_guard lock(mutex_);
    if (std::exchange(shut_, false)) SetDoor(false);
  } catch (const std::exception&) {
    return;  // Squid is gone.
  }
}

std::optional<std::string> SquidClients::Intruder() {
  const std::lock_guard lock(mutex_);
  const auto is_new = [&](const TableEntry& entry) {
    return entry.IsExposed() && entry.inode != 0 && !squid_.exposed.contains(entry.inode);
  };
  const auto report = [](const char* protocol, const TableEntry& entry) {
    return fmt::format("{} port {} was opened anew, by a reconfigured Squid or another program",
                       protocol, entry.port);
  };
  for (const TableEntry& entry : squid_.sockets.Tcp()) {
    if (is_new(entry)) return report("TCP", entry);
  }
  // A lookup's own socket looks like a listener for a moment, so one must be seen twice.
  const std::set<uint64_t> earlier = std::exchange(new_udp_, {});
  for (const TableEntry& entry : squid_.sockets.Udp()) {
    if (!is_new(entry)) continue;
    if (earlier.contains(entry.inode)) return report("UDP", entry);
    new_udp_.insert(entry.inode);
  }
  return SideSocket(squid_, side_);
}

}  // namespace evpack::harness
