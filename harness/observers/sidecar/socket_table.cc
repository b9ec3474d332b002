#include "harness/observers/sidecar/socket_table.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "base/error.h"
#include "base/text.h"
#include "harness/system/process.h"

namespace evpack::harness {

// The kernel prints each four bytes of an address as a number of this machine's.
rules::Host AddressInTable(std::string_view endpoint) {
  const std::string_view digits = endpoint.substr(0, endpoint.find(':'));
  std::array<uint8_t, 16> bytes{};
  for (size_t word = 0; word < std::min<size_t>(digits.size() / 8, 4); ++word) {
    const auto number = static_cast<uint32_t>(NumberIn(digits.substr(word * 8, 8), 16));
    std::memcpy(&bytes.at(word * 4), &number, 4);
  }
  using Kind = rules::Host::Kind;
  return rules::AddressHost(digits.size() == 8 ? Kind::kIpv4 : Kind::kIpv6, bytes);
}

bool IsLoopbackAddress(const rules::Host& address) {
  return address.text.starts_with("127.") || address.text == "::1";
}

std::vector<std::string_view> ColumnsOf(std::string_view line) {
  std::vector<std::string_view> columns = Split(line, ' ');
  std::erase(columns, "");
  return columns;
}

uint64_t NumberIn(std::string_view text, int base) {
  uint64_t number = 0;
  const char* last = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), last, number, base);
  if (error != std::errc() || stop != last) Fail("/proc has a number that cannot be read");
  return number;
}

bool SocketTable::Entry::IsExposed() const { return listens && !IsLoopbackAddress(local); }

SocketTable::SocketTable(const ContainerProcess& process) : counters_(process.Open("net/snmp")) {
  for (const std::string name : {"tcp", "tcp6", "udp", "udp6"}) {
    Fd table = process.Open(("net/" + name).c_str());
    if (!table && name.ends_with('6') && errno == ENOENT) continue;
    if (!table || !counters_) FailErrno("cannot read its sockets");
    (name.starts_with("tcp") ? tcp_ : udp_).push_back(std::move(table));
  }
}

std::vector<SocketTable::Entry> SocketTable::Read(const std::vector<Fd>& tables,
                                                  std::string_view listening) {
  enum { kLocal = 1, kRemote, kState, kInode = 9 };
  std::vector<Entry> entries;
  for (const Fd& table : tables) {
    const std::string text = Reread(table, "a table of sockets");
    for (const std::string_view line : Split(text, '\n')) {
      const std::vector<std::string_view> columns = ColumnsOf(line);
      if (columns.size() <= kInode || columns.front() == "sl") continue;
      const std::string_view local = columns[kLocal];
      entries.push_back(
          {.local = AddressInTable(local),
           .port = static_cast<uint16_t>(NumberIn(local.substr(local.find(':') + 1), 16)),
           .remote = AddressInTable(columns[kRemote]),
           .listens = columns[kState] == listening,
           .established = columns[kState] == "01" || columns[kState] == "08",
           .inode = NumberIn(columns[kInode])});
    }
  }
  return entries;
}

uint64_t SocketTable::Arrivals() const {
  const std::string text = Reread(counters_, "the network's counters");
  std::vector<std::string_view> names;
  for (const std::string_view line : Split(text, '\n')) {
    if (!line.starts_with("Tcp:")) continue;
    const std::vector<std::string_view> columns = ColumnsOf(line);
    const auto at = static_cast<size_t>(std::ranges::find(names, "PassiveOpens") - names.begin());
    if (at < names.size() && at < columns.size()) return NumberIn(columns[at]);
    names = columns;
  }
  Fail("the kernel does not count its connections");
}

}  // namespace evpack::harness
