#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"

// Little-endian integers, length-prefixed strings and protobuf's varints.
namespace evpack::format {

// For C libraries, which spell bytes this way.
inline const unsigned char* Unsigned(const char* bytes) {
  return reinterpret_cast<const unsigned char*>(bytes);
}
inline unsigned char* Unsigned(char* bytes) { return reinterpret_cast<unsigned char*>(bytes); }

// Returns the end of what it wrote.
template <typename Int>
char* StoreInt(char* out, Int value) {
  for (size_t i = 0; i < sizeof(Int); ++i) *out++ = static_cast<char>(value >> (8 * i));
  return out;
}

template <typename Int>
Int LoadInt(const char* in) {
  uint64_t value = 0;
  for (size_t i = 0; i < sizeof(Int); ++i) value |= uint64_t{Unsigned(in)[i]} << (8 * i);
  return static_cast<Int>(value);
}

template <typename Int>
void PutInt(std::string& out, Int value) {
  out.resize(out.size() + sizeof(Int));
  StoreInt(out.data() + out.size() - sizeof(Int), value);
}

// A u32 length, then the bytes.
inline void PutString(std::string& out, std::string_view bytes) {
  PutInt(out, static_cast<uint32_t>(bytes.size()));
  out += bytes;
}

// Takes fields off the front of a frame's body. Throws Error if the body is too short.
class Fields {
 public:
  explicit Fields(std::string_view body) : rest_(body) {}

  std::string_view Bytes(size_t size) {
    if (size > rest_.size()) Fail("a field runs past the end of its frame");
    const std::string_view bytes = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return bytes;
  }
  template <typename Type>
  Type Int() {
    return LoadInt<Type>(Bytes(sizeof(Type)).data());
  }
  bool Flag() {
    const auto byte = Int<uint8_t>();
    if (byte > 1) Fail("a flag is neither 0 nor 1");
    return byte == 1;
  }
  std::string_view String() { return Bytes(Int<uint32_t>()); }
  std::string_view rest() const { return rest_; }

 private:
  std::string_view rest_;
};

inline constexpr size_t kMaxVarint = 10;

// Returns the end of what it wrote.
inline char* StoreVarint(char* out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) *out++ = static_cast<char>(value | 0x80);
  *out++ = static_cast<char>(value);
  return out;
}

// Takes one varint off the front of `bytes`.
inline std::optional<uint64_t> TakeVarint(std::string_view& bytes) {
  uint64_t value = 0;
  for (size_t i = 0; i < kMaxVarint && i < bytes.size(); ++i) {
    const uint64_t byte = Unsigned(bytes.data())[i];
    value |= (byte & 0x7F) << (7 * i);
    if (byte < 0x80) {
      bytes.remove_prefix(i + 1);
      return value;
    }
  }
  return std::nullopt;
}

}  // namespace evpack::format
