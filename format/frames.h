#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

// The parts of a stream. Each is a zstd skippable frame:
//
//   magic, u32 size, "EVP" and the kind, u32 ~size, body
//
// where the size counts all that follows it. The complement makes a flipped length read as damage,
// so that only a real cut reads as unfinished. Every Decode function throws Error.
namespace evpack::format {

// 0x184D2A57.
inline constexpr std::string_view kMagic = "\x57\x2A\x4D\x18";
inline constexpr size_t kPrefixSize = 16;
inline constexpr size_t kSaltSize = 32;

enum class Kind : char {
  kHeader = 'H',
  kChunk = 'C',
  kAttachment = 'A',
  kStub = 'R',
  kCheckpoint = 'S',
};

// What comes before a frame's body.
struct Prefix {
  Kind kind;
  size_t body_size;
};

// The body is the pieces laid end to end.
std::string EncodeFrame(Kind kind, std::initializer_list<std::string_view> body);
// These take kPrefixSize bytes, and refuse a size that the kind cannot have.
Prefix DecodePrefix(std::string_view bytes);
bool IsHeaderPrefix(std::string_view bytes);
// How many leading bytes agree with the magic.
size_t MatchMagic(std::string_view bytes);

// Describes the ordinary zstd frame that follows it.
struct Descriptor {
  uint32_t stored_size = 0;
  uint32_t raw_size = 0;
  uint32_t records = 0;
  // The index in the stream of its first record.
  uint64_t first = 0;
  // Its last record is the stream's seal.
  bool seals = false;
};

inline constexpr size_t kDescriptorBodySize = 25;
inline constexpr size_t kDescriptorFrameSize = kPrefixSize + kDescriptorBodySize;
// In a chunk's raw bytes, this tag of `Records.record` and a varint length lead each record.
inline constexpr char kRecordTag = 0x0A;

// Returns the whole frame.
std::string EncodeDescriptor(const Descriptor& descriptor);
Descriptor DecodeDescriptor(std::string_view body);

struct Attachment {
  std::string_view name;
  std::string_view content;
};

// Returns the whole frame. The salt keeps a stub from confirming a guess at the content.
std::string EncodeAttachment(std::string_view salt, const Attachment& attachment);
// The views point into `body`.
Attachment DecodeAttachment(std::string_view body);
// The frame that takes the place of a redacted attachment's frame.
std::string EncodeStub(std::string_view attachment_frame);

// What a part adds to its stream's tree. `stored` is its whole frame, and for a chunk the zstd
// frame too. A stub gives the leaf of an attachment, and so can stand for nothing else.
std::string LeafData(Kind kind, std::string_view stored);

}  // namespace evpack::format
