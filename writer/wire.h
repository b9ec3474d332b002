#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

// The little that the core knows of how protobuf encodes an evpack.v1.Record.
namespace evpack::writer {

enum class WireType : uint32_t { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };

constexpr uint32_t Tag(uint32_t field, WireType type) {
  return field << 3 | static_cast<uint32_t>(type);
}

// Two fields, each a tag and 8 bytes.
inline constexpr size_t kTimesSize = 18;

// Writes `wall_ns` and `mono_ns`, and returns the end of what it wrote.
char* StoreTimes(char* out, int64_t wall_ns, int64_t mono_ns);
std::string SealRecord(int64_t wall_ns);

// These throw Error for what is past the format's limits.
void CheckRecordSize(size_t bytes);
void CheckAttachment(std::string_view name, std::string_view content);

// Throws Error if the record would damage the stream: it is too large, is not a series of protobuf
// fields, or is a seal. With `to_date`, it must also lack times and leave room for them.
void CheckRecord(std::string_view record, bool to_date);

}  // namespace evpack::writer
