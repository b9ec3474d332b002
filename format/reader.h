#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "format/frames.h"
#include "format/header.h"
#include "format/note.h"

namespace evpack::v1 {
class Record;
}

namespace evpack::format {

// How one stretch of a pack ended.
struct Ending {
  enum class State {
    kSealed,
    // It stops short, as after a crash or a cut.
    kUnfinished,
    // No writer would have left these bytes.
    kDamaged,
    // Its header is signed and asks for a version or a feature that this reader lacks.
    kUnsupported,
  };
  State state = State::kSealed;
  // Unless sealed: the byte offset in the pack where the trouble lies, and what it is. For an
  // unfinished stream that is where its signed bytes end.
  uint64_t offset = 0;
  std::string problem;
  // If unfinished: how many bytes lie between `offset` and the next stream or the end.
  uint64_t unsigned_bytes = 0;
};

// Sees only what a valid signature covers, but for OnUnsigned. Arguments live until the call
// returns.
class PackVisitor {
 public:
  virtual ~PackVisitor() = default;

  // How many threads may read a long stream. The calls below are the same for any number, and
  // never overlap.
  virtual unsigned jobs() const { return 1; }

  // Returns whether to decode this stream's chunks. If not, a seal goes by its descriptor alone.
  virtual bool OnStream(const StreamHeader& header) = 0;
  // `index` counts from 0 in the stream. `record` is null if the bytes do not parse.
  virtual void OnRecord(uint64_t index, const v1::Record* record) = 0;
  // A redacted attachment has no name and no content.
  virtual void OnAttachment(bool /*redacted*/, std::string_view /*name*/,
                            std::string_view /*content*/) {}
  // Each part as it is stored, after any calls for its content. Laid end to end, they are the
  // stream up to its last good checkpoint.
  virtual void OnPart(Kind /*kind*/, std::string_view /*stored*/) {}
  // All other bytes, which may be anything. Laid end to end with the parts, they are the input.
  virtual void OnUnsigned(std::string_view /*bytes*/) {}
  // Follows all that it covers, which is the stream's first `records` records.
  virtual void OnCheckpoint(const Checkpoint& /*checkpoint*/, uint64_t /*records*/) {}
  // Ends the stream that OnStream began. Also called, with no stream open, for bytes that belong
  // to no signed stream.
  virtual void OnEnd(const Ending& ending) = 0;
};

// Reads a file or a pipe once, front to back. After trouble in one stream it goes on with the next.
// Throws Error, starting with `name`, if the input cannot be read or is not a pack at all. What
// the visitor throws passes through.
void ReadPack(int fd, const std::string& name, PackVisitor& visitor);
void ReadPack(std::string_view bytes, const std::string& name, PackVisitor& visitor);
// `path` may be `-`, for standard input.
void ReadPackFile(const std::string& path, PackVisitor& visitor);
// What messages call that path.
std::string PackName(const std::string& path);

}  // namespace evpack::format
