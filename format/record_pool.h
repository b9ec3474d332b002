#pragma once

#include <google/protobuf/arena.h>

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "evpack/v1/records.pb.h"

namespace evpack::format {

// Parses records with libprotobuf, into messages that it uses again. Allocating a body and its
// strings would cost as much as parsing them.
class RecordPool {
 public:
  // Null if the bytes do not parse. The record lives until Recycle.
  const v1::Record* Parse(std::string_view bytes);
  void Recycle();

  // Has the processor fetch the records that follow `records[at]`, for a caller that takes them in
  // order. A chunk's records do not fit in its nearer caches.
  static void FetchAhead(std::span<const v1::Record* const> records, size_t at);

 private:
  // Records that keep a body of one kind.
  struct Shelf {
    std::vector<v1::Record*> records;
    size_t taken = 0;
  };

  v1::Record* Take(Shelf& shelf);
  // An empty record with the empty body that `bytes` are sure to fill, or null.
  v1::Record* Prepared(std::string_view bytes);

  google::protobuf::Arena kept_;
  Shelf requests_;
  Shelf file_writes_;
  Shelf processes_;
  // The bytes parsed into `kept_`.
  size_t wear_ = 0;
  // For all other records.
  google::protobuf::Arena passing_;
  bool passing_used_ = false;
};

}  // namespace evpack::format
