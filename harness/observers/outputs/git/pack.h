#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

// Git's objects and pack files, as gitformat-pack(5) describes them. Whatever is malformed or past
// a limit throws Error. An id is raw bytes: 20 for SHA-1, and 32 for SHA-256.
namespace evpack::harness::scanning {

// As packs number them.
enum class ObjectType : uint8_t { kCommit = 1, kTree = 2, kBlob = 3, kTag = 4 };

struct Object {
  ObjectType type = ObjectType::kBlob;
  // Null if it is too large to hold. Only a blob can be.
  std::shared_ptr<const std::string> bytes;
  // The id that its content gives it.
  std::string id;
};

// A whole file, mapped for reading.
class Mapped {
 public:
  explicit Mapped(const std::string& path);
  Mapped(const Mapped&) = delete;
  Mapped& operator=(const Mapped&) = delete;
  ~Mapped();

  std::string_view bytes() const { return bytes_; }

 private:
  std::string_view bytes_;
};

// `budget` is how many more bytes may be unpacked, and is counted down.
Object ReadLooseObject(const std::string& path, size_t id_size, uint64_t& budget);

class GitPack {
 public:
  // `stem` lacks `.idx` and `.pack`. `budget` must outlive this.
  GitPack(const std::string& stem, size_t id_size, uint64_t& budget);

  // What the index ends with: the checksums of the pack and of itself.
  std::string_view checksums() const {
    return index_.bytes().substr(index_.bytes().size() - 2 * id_size_);
  }
  // Whether both files have those checksums.
  bool IsIntact() const;

  std::optional<uint64_t> Find(std::string_view id) const;
  // In the order of the pack.
  void ForEach(const std::function<void(std::string_view id, uint64_t offset)>& visit) const;
  ObjectType TypeAt(uint64_t offset);
  Object ReadAt(uint64_t offset);

 private:
  struct Entry {
    uint8_t type = 0;
    uint64_t size = 0;
    // Of a delta's base.
    std::optional<uint64_t> base;
    std::string_view deflated;
  };

  std::string_view IdAt(uint32_t position) const;
  uint64_t OffsetAt(uint32_t position) const;
  Entry EntryAt(uint64_t offset) const;
  void Remember(uint64_t offset, const std::shared_ptr<const std::string>& bytes);

  const size_t id_size_;
  uint64_t& budget_;
  const Mapped index_;
  const Mapped pack_;
  uint32_t count_ = 0;
  std::unordered_map<uint64_t, ObjectType> types_;
  std::unordered_map<uint64_t, std::shared_ptr<const std::string>> bases_;
  size_t base_bytes_ = 0;
};

}  // namespace evpack::harness::scanning
