#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "format/frames.h"
#include "format/reader.h"

namespace evpack::format {

// Turns chunks into records, and keeps its memory from one chunk to the next.
class ChunkDecoder {
 public:
  ChunkDecoder();
  ~ChunkDecoder();

  // Does now what it can of the work of Decode, whose next call must be for this chunk. It leaves
  // alone a chunk whose records could take much memory.
  void Prepare(const Descriptor& descriptor, std::string_view zstd_frame);

  // Hands the visitor each record that can be found, and returns how the chunk breaks the format or
  // disagrees with its descriptor, if it does. A signature must cover both arguments.
  std::optional<std::string> Decode(const Descriptor& descriptor, std::string_view zstd_frame,
                                    PackVisitor& visitor);

 private:
  class State;
  void Reset();

  // Made on first use, so that a pack with nothing to decode costs nothing.
  std::unique_ptr<State> state_;
};

}  // namespace evpack::format
