#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "evpack/v1/activity.pb.h"

namespace evpack::verifier {

// Numbers the distinct combinations of host, port, protocol, method and outcome, from 0. Half of a
// run's records are looked up here, so it is a flat table.
class DestinationIndex {
 public:
  std::optional<size_t> Find(const v1::Request& request) const;
  // Gives the next number to one that is not yet there.
  void Add(const v1::Request& request);
  // The memory that adding it takes, roughly.
  static size_t Bytes(const v1::Request& request);

 private:
  struct Key {
    uint32_t port;
    int protocol;
    int outcome;
    uint32_t host_size;
    // The host, and then the method.
    std::string text;
  };
  struct Slot {
    uint32_t hash = 0;
    // The key's number plus 1, or 0 if the slot is free.
    uint32_t key = 0;
  };

  void Insert(Slot slot);

  std::vector<Key> keys_;
  // A power of two of them, at most half in use.
  std::vector<Slot> slots_;
};

}  // namespace evpack::verifier
