#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "format/chunk_decoder.h"
#include "format/frames.h"
#include "format/input.h"
#include "format/reader.h"
#include "format/tree.h"

namespace evpack::format {

// Why a stream could not be read to its seal.
struct Trouble {
  Ending ending;
  // Set if the bytes at fault are unsigned: the end of those that it took to see the fault. If the
  // stream's own bytes turn out to stop before this, it was only cut short.
  std::optional<uint64_t> seen_by;
};

// Reads the one stream that should start at `start`. Its arguments must outlive it.
class StreamReader {
 public:
  StreamReader(Input& input, uint64_t start, ChunkDecoder& decoder, PackVisitor& visitor)
      : input_(input),
        decoder_(decoder),
        visitor_(visitor),
        signed_end_(start),
        shown_end_(start),
        next_(start) {}

  // Makes all of the visitor's calls but OnEnd. Returns nothing if the stream is sealed. Call once.
  std::optional<Trouble> Read();

  // The end of the last good checkpoint, or the start if there was none.
  uint64_t signed_end() const { return signed_end_; }
  // The end of the last part that the visitor was shown.
  uint64_t shown_end() const { return shown_end_; }
  // The end of the last part that was well framed.
  uint64_t framed_end() const { return next_; }
  // The bytes that it parsed or hashed, as opposed to stepping over them.
  uint64_t work() const { return work_; }

 private:
  struct Part {
    Kind kind;
    uint64_t offset;
    // With the prefix, and for a chunk the zstd frame.
    size_t size;

    uint64_t end() const { return offset + size; }
  };

  // All of these throw Trouble.
  std::string_view Need(uint64_t offset, size_t size);
  Part NextPart();
  void ReadHeader();
  void ReadToCheckpoint();
  Checkpoint Verify(const Part& note);
  void Deliver(const Part& part);
  void DeliverChunk(const Part& part);

  std::string_view Body(const Part& part);
  void ShowStored(const Part& part);
  void AddLeaf(const Part& part);

  Input& input_;
  ChunkDecoder& decoder_;
  PackVisitor& visitor_;
  uint64_t signed_end_;
  uint64_t shown_end_;
  uint64_t next_;
  uint64_t work_ = 0;

  StreamHeader header_;
  bool decode_ = false;
  Tree tree_;
  // The parts that wait for a checkpoint.
  std::vector<Part> unsigned_;
  uint64_t records_ = 0;
  // The last chunk seen says that it seals the stream.
  bool sealing_ = false;
};

}  // namespace evpack::format
