#include "format/frames.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "format/bytes.h"
#include "format/limits.h"
#include "format/sha256.h"

namespace evpack::format {
namespace {

constexpr std::string_view kTagStem = "EVP";
constexpr size_t kSizeAt = 4;
constexpr size_t kTagAt = 8;
constexpr size_t kComplementAt = 12;
// The size counts the tag and the complement as well as the body.
constexpr size_t kCountedPrefix = kPrefixSize - kTagAt;
// Above any header that DecodeHeader accepts.
constexpr size_t kMaxHeaderBody = 512;

bool ComplementAgrees(std::string_view prefix) {
  return LoadInt<uint32_t>(&prefix[kSizeAt]) == ~LoadInt<uint32_t>(&prefix[kComplementAt]);
}

// False too for a kind that does not exist.
bool CanHaveSize(Kind kind, size_t body_size) {
  switch (kind) {
    case Kind::kHeader:
      return body_size <= kMaxHeaderBody;
    case Kind::kChunk:
      return body_size == kDescriptorBodySize;
    case Kind::kAttachment:
      return body_size <= kSaltSize + sizeof(uint32_t) + kMaxAttachmentName + kMaxAttachment;
    case Kind::kStub:
      return body_size == sizeof(Digest);
    case Kind::kCheckpoint:
      return body_size <= kMaxNote;
  }
  return false;
}

}  // namespace

std::string EncodeFrame(Kind kind, std::initializer_list<std::string_view> body) {
  size_t size = kCountedPrefix;
  for (const std::string_view piece : body) size += piece.size();
  std::string frame(kMagic);
  frame.reserve(kTagAt + size);
  PutInt(frame, static_cast<uint32_t>(size));
  frame += kTagStem;
  frame += static_cast<char>(kind);
  PutInt(frame, ~static_cast<uint32_t>(size));
  for (const std::string_view piece : body) frame += piece;
  return frame;
}

Prefix DecodePrefix(std::string_view bytes) {
  if (!bytes.starts_with(kMagic)) Fail("no frame starts here");
  if (!ComplementAgrees(bytes)) Fail("the frame's size and its complement disagree");
  const std::string_view tag = bytes.substr(kTagAt, 4);
  const auto kind = static_cast<Kind>(tag.back());
  const size_t size = LoadInt<uint32_t>(&bytes[kSizeAt]);
  if (!tag.starts_with(kTagStem) || size < kCountedPrefix ||
      !CanHaveSize(kind, size - kCountedPrefix)) {
    Fail("the format has no frame with the tag '{}' and a size of {}", Printable(tag), size);
  }
  return {kind, size - kCountedPrefix};
}

bool IsHeaderPrefix(std::string_view bytes) {
  return bytes.starts_with(kMagic) && bytes.substr(kTagAt).starts_with(kTagStem) &&
         static_cast<Kind>(bytes[kTagAt + kTagStem.size()]) == Kind::kHeader &&
         ComplementAgrees(bytes);
}

size_t MatchMagic(std::string_view bytes) {
  // Not by kMagic's own iterators: clang may give its literal another address in each file.
  return static_cast<size_t>(std::ranges::mismatch(bytes, kMagic).in1 - bytes.begin());
}

std::string EncodeDescriptor(const Descriptor& descriptor) {
  std::string body;
  PutInt(body, descriptor.stored_size);
  PutInt(body, ~descriptor.stored_size);
  PutInt(body, descriptor.raw_size);
  PutInt(body, descriptor.records);
  PutInt(body, descriptor.first);
  PutInt(body, static_cast<uint8_t>(descriptor.seals));
  return EncodeFrame(Kind::kChunk, {body});
}

Descriptor DecodeDescriptor(std::string_view body) {
  Fields fields(body);
  Descriptor descriptor;
  descriptor.stored_size = fields.Int<uint32_t>();
  if (fields.Int<uint32_t>() != ~descriptor.stored_size) {
    Fail("the chunk's size and its complement disagree");
  }
  descriptor.raw_size = fields.Int<uint32_t>();
  descriptor.records = fields.Int<uint32_t>();
  descriptor.first = fields.Int<uint64_t>();
  descriptor.seals = fields.Flag();
  if (descriptor.stored_size > kMaxChunkStored || descriptor.raw_size > kMaxChunkRaw) {
    Fail("the chunk is larger than the limit of {} MiB", kMaxChunkRaw / kMiB);
  }
  if (descriptor.records == 0) Fail("the chunk has no records");
  return descriptor;
}

std::string EncodeAttachment(std::string_view salt, const Attachment& attachment) {
  std::string name;
  PutString(name, attachment.name);
  return EncodeFrame(Kind::kAttachment, {salt, name, attachment.content});
}

Attachment DecodeAttachment(std::string_view body) {
  Fields fields(body);
  fields.Bytes(kSaltSize);
  const std::string_view name = fields.String();
  if (name.empty() || name.size() > kMaxAttachmentName) {
    Fail("the attachment's name is not 1 to {} bytes", kMaxAttachmentName);
  }
  if (fields.rest().size() > kMaxAttachment) {
    Fail("the attachment is larger than the limit of {} MiB", kMaxAttachment / kMiB);
  }
  return {name, fields.rest()};
}

std::string EncodeStub(std::string_view attachment_frame) {
  return EncodeFrame(Kind::kStub, {View(Sha256({attachment_frame}))});
}

std::string LeafData(Kind kind, std::string_view stored) {
  if (kind == Kind::kStub) {
    return static_cast<char>(Kind::kAttachment) + std::string(stored.substr(kPrefixSize));
  }
  return static_cast<char>(kind) + std::string(View(Sha256({stored})));
}

}  // namespace evpack::format
