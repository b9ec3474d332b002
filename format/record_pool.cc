#include "format/record_pool.h"

#include <optional>
#include <utility>

#include "format/bytes.h"
#include "format/limits.h"

namespace evpack::format {
namespace {

// A message keeps the room of the longest strings that it has held, so it is used only for short
// records, and not for ever.
constexpr size_t kLongestPooled = 512;
constexpr size_t kMostWear = 64 * kMiB;

// The tag of a record's only body, if it follows the wall time, the monotonic time and a small
// source id, as writers put them. Otherwise 0.
char BodyTag(std::string_view bytes) {
  const bool usual = bytes.size() > 21 && bytes[0] == 0x09 && bytes[9] == 0x11 &&
                     bytes[18] == 0x18 && (bytes[19] & 0x80) == 0;
  if (!usual) return 0;
  std::string_view body = bytes.substr(21);
  const std::optional<uint64_t> size = TakeVarint(body);
  return size == body.size() ? bytes[20] : '\0';
}

constexpr char MessageTag(int field) { return static_cast<char>(field << 3 | 2); }

// Clearing a record drops its body, so the body is taken out first.
template <auto kRelease, auto kGive>
v1::Record* Emptied(v1::Record* record) {
  auto* body = (record->*kRelease)();
  record->Clear();
  if (body == nullptr) return record;
  body->Clear();
  (record->*kGive)(body);
  return record;
}

bool MergeInto(v1::Record& record, std::string_view bytes) {
#if GOOGLE_PROTOBUF_VERSION < 4022000
  // Here MergeFromString would need a copy.
  return record.ParseFrom<v1::Record::kMerge>(
      google::protobuf::StringPiece(bytes.data(), static_cast<ptrdiff_t>(bytes.size())));
#else
  return record.MergeFromString(bytes);
#endif
}

}  // namespace

void RecordPool::FetchAhead(std::span<const v1::Record* const> records, size_t at) {
  constexpr size_t kFar = 8;
  constexpr size_t kCacheLine = 64;
  if (at + kFar >= records.size()) return;
  // In an arena, a record's body and string objects lie just after it.
  const auto far = reinterpret_cast<uintptr_t>(records[at + kFar]);
  for (size_t line = 0; line < 5; ++line) {
    __builtin_prefetch(reinterpret_cast<const void*>(far + line * kCacheLine));  // NOLINT(*-to-ptr)
  }
  const v1::Record* near = records[at + kFar / 2];
  if (near == nullptr) return;
  if (near->has_request()) {
    __builtin_prefetch(near->request().host().data());
    __builtin_prefetch(near->request().path().data());
    __builtin_prefetch(near->request().path().data() + near->request().path().size());
  } else if (near->has_file_write()) {
    __builtin_prefetch(near->file_write().path().data());
    __builtin_prefetch(near->file_write().path().data() + near->file_write().path().size());
  }
}

v1::Record* RecordPool::Take(Shelf& shelf) {
  if (shelf.taken == shelf.records.size()) {
    shelf.records.push_back(v1::Record::default_instance().New(&kept_));
  }
  FetchAhead(shelf.records, shelf.taken);
  return shelf.records[shelf.taken++];
}

v1::Record* RecordPool::Prepared(std::string_view bytes) {
  using v1::Record;
  switch (bytes.size() <= kLongestPooled ? BodyTag(bytes) : 0) {
    case MessageTag(Record::kRequestFieldNumber):
      return Emptied<&Record::unsafe_arena_release_request,
                     &Record::unsafe_arena_set_allocated_request>(Take(requests_));
    case MessageTag(Record::kFileWriteFieldNumber):
      return Emptied<&Record::unsafe_arena_release_file_write,
                     &Record::unsafe_arena_set_allocated_file_write>(Take(file_writes_));
    case MessageTag(Record::kProcessFieldNumber):
      return Emptied<&Record::unsafe_arena_release_process,
                     &Record::unsafe_arena_set_allocated_process>(Take(processes_));
    default:
      return nullptr;
  }
}

const v1::Record* RecordPool::Parse(std::string_view bytes) {
  if (v1::Record* record = Prepared(bytes)) {
    wear_ += bytes.size();
    return MergeInto(*record, bytes) ? record : nullptr;
  }
  passing_used_ = true;
  v1::Record* record = v1::Record::default_instance().New(&passing_);
  return record->ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) ? record : nullptr;
}

void RecordPool::Recycle() {
  if (std::exchange(passing_used_, false)) passing_.Reset();
  requests_.taken = file_writes_.taken = processes_.taken = 0;
  if (wear_ < kMostWear) return;
  requests_ = file_writes_ = processes_ = {};
  kept_.Reset();
  wear_ = 0;
}

}  // namespace evpack::format
