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
  StreamReader(Input& input, uint64_t start, ChunkDecoder& decoder, PackVisitor& visitor,
               unsigned jobs)
      : input_(input),
        decoder_(decoder),
        visitor_(visitor),
        jobs_(jobs),
        reach_{start, start},
        shown_end_(start) {}

  // Makes all of the visitor's calls but OnEnd. Returns nothing if the stream is sealed. Call once.
  std::optional<Trouble> Read();

  // The end of the last good checkpoint, or the start if there was none.
  uint64_t signed_end() const { return reach_.signed_end; }
  // The end of the last part that the visitor was shown.
  uint64_t shown_end() const { return shown_end_; }
  // The end of the last part that was well framed.
  uint64_t framed_end() const { return reach_.framed_end; }
  // The bytes that it parsed or hashed, as opposed to stepping over them.
  uint64_t work() const { return reach_.work; }

 private:
  friend class Turns;

  struct Part {
    Kind kind;
    uint64_t offset;
    // With the prefix, and for a chunk the zstd frame.
    size_t size;

    uint64_t end() const { return offset + size; }
  };

  // How far the checking has come.
  struct Reach {
    uint64_t signed_end = 0;
    uint64_t framed_end = 0;
    uint64_t work = 0;
  };

  // A good checkpoint, and the parts since the one before.
  struct Span {
    std::vector<Part> parts;
    Part note{};
    Checkpoint checkpoint;
    // All of it, as it is stored.
    std::string_view bytes;

    std::string_view Stored(const Part& part) const {
      return bytes.substr(bytes.size() - (note.end() - part.offset), part.size);
    }
  };

  // All of these throw Trouble.
  std::string_view Need(uint64_t offset, size_t size);
  Part NextPart();
  void ReadHeader();
  // The span's bytes live until the input is next used.
  void CheckSpan(Span& span);
  void Verify(Span& span);
  void Show(const Span& span, ChunkDecoder& decoder);
  void ShowChunk(const Part& part, std::string_view body, ChunkDecoder& decoder);

  void ShowStored(const Span& span, const Part& part);
  void AddLeaf(const Span& span, const Part& part);

  Input& input_;
  ChunkDecoder& decoder_;
  PackVisitor& visitor_;
  const unsigned jobs_;
  StreamHeader header_;
  bool decode_ = false;

  // For checking spans, which may run ahead of showing them.
  Reach reach_;
  Tree tree_;
  // The last chunk seen says that it seals the stream.
  bool sealing_ = false;

  // For showing them.
  uint64_t shown_end_;
  uint64_t records_ = 0;
};

}  // namespace evpack::format
