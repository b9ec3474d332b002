#include "writer/wire.h"

#include <optional>

#include "base/error.h"
#include "base/text.h"
#include "format/bytes.h"
#include "format/limits.h"

namespace evpack::writer {
namespace {

constexpr uint32_t kWallTag = Tag(1, WireType::kFixed64);
constexpr uint32_t kMonoTag = Tag(2, WireType::kFixed64);
constexpr uint32_t kSealTag = Tag(15, WireType::kBytes);

// Takes the value of a field off the front of `bytes`.
bool SkipValue(WireType type, std::string_view& bytes) {
  std::optional<uint64_t> size;
  switch (type) {
    case WireType::kVarint:
      return format::TakeVarint(bytes).has_value();
    case WireType::kFixed64:
      size = 8;
      break;
    case WireType::kBytes:
      size = format::TakeVarint(bytes);
      break;
    case WireType::kFixed32:
      size = 4;
      break;
  }
  if (!size || *size > bytes.size()) return false;
  bytes.remove_prefix(*size);
  return true;
}

}  // namespace

char* StoreTimes(char* out, int64_t wall_ns, int64_t mono_ns) {
  out = format::StoreInt(format::StoreVarint(out, kWallTag), wall_ns);
  return format::StoreInt(format::StoreVarint(out, kMonoTag), mono_ns);
}

std::string SealRecord(int64_t wall_ns) {
  std::string record(1, kWallTag);
  format::PutInt(record, wall_ns);
  record += {kSealTag, 0};
  return record;
}

void CheckRecordSize(size_t bytes) {
  if (bytes > format::kMaxRecord) {
    Fail("a record of {} bytes is past the limit of {} MiB; put bulky content in an attachment",
         bytes, format::kMaxRecord / format::kMiB);
  }
}

void CheckAttachment(std::string_view name, std::string_view content) {
  if (name.empty() || name.size() > format::kMaxAttachmentName) {
    Fail("an attachment's name must be 1 to {} bytes", format::kMaxAttachmentName);
  }
  if (content.size() > format::kMaxAttachment) {
    Fail("the attachment '{}' of {} bytes is past the limit of {} MiB; split it", Printable(name),
         content.size(), format::kMaxAttachment / format::kMiB);
  }
}

void CheckRecord(std::string_view record, bool to_date) {
  CheckRecordSize(record.size() + (to_date ? kTimesSize : 0));
  while (!record.empty()) {
    const uint64_t tag = format::TakeVarint(record).value_or(0);
    if (tag >> 3 == 0 || tag > UINT32_MAX || !SkipValue(static_cast<WireType>(tag & 7), record)) {
      Fail("the record is not a serialized evpack.v1.Record");
    }
    if (tag == kSealTag) Fail("a seal cannot be appended; seal the stream instead");
    if (to_date && (tag == kWallTag || tag == kMonoTag)) {
      Fail("the record already has a time; leave that out, or append the record as it is");
    }
  }
}

}  // namespace evpack::writer
