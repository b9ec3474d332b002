#include "harness/observers/outputs/git/pack.h"

#include <openssl/evp.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <array>
#include <climits>
#include <vector>

#include "base/error.h"
#include "harness/observers/outputs/content.h"
#include "harness/observers/outputs/git/index.h"

namespace evpack::harness::scanning {
namespace {

// Git makes no delta of a larger file unless it is told to.
constexpr uint64_t kLargestObject = uint64_t{512} << 20;
constexpr size_t kMostBaseBytes = size_t{128} << 20;
constexpr size_t kLongestChain = 10'000;
// What each object costs beside its bytes, so that empty ones are not free.
constexpr uint64_t kObjectCost = 256;
constexpr size_t kIndexHeader = 8 + 256 * 4;
constexpr uint8_t kOffsetDelta = 6;
constexpr uint8_t kIdDelta = 7;
constexpr auto kTypeNames = std::to_array<std::string_view>({"", "commit", "tree", "blob", "tag"});

void Expect(bool sound) {
  if (!sound) Fail("malformed or oversized git object");
}

void Spend(uint64_t& budget, uint64_t bytes) {
  Expect(bytes <= budget && kObjectCost <= budget - bytes);
  budget -= bytes + kObjectCost;
}

uint8_t TakeByte(std::string_view& bytes) {
  Expect(!bytes.empty());
  const auto byte = static_cast<uint8_t>(bytes.front());
  bytes.remove_prefix(1);
  return byte;
}

// Seven bits a byte, least significant first.
uint64_t TakeSize(std::string_view& bytes) {
  uint64_t size = 0;
  for (unsigned shift = 0;; shift += 7) {
    const uint64_t byte = TakeByte(bytes);
    Expect(shift < 56);
    size |= (byte & 0x7FU) << shift;
    if (byte < 0x80) return size;
  }
}

class IdHasher {
 public:
  explicit IdHasher(size_t id_size) : id_(id_size, '\0') {
    Expect(EVP_DigestInit_ex(context_.get(), id_size == 20 ? EVP_sha1() : EVP_sha256(), nullptr) ==
           1);
  }
  IdHasher& Add(std::string_view bytes) {
    EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
    return *this;
  }
  std::string Sum() {
    EVP_DigestFinal_ex(context_.get(), reinterpret_cast<unsigned char*>(id_.data()), nullptr);
    return id_;
  }

 private:
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
  std::string id_;
};

std::string HeaderOf(ObjectType type, uint64_t size) {
  return fmt::format("{} {}", kTypeNames.at(static_cast<size_t>(type)), size) + '\0';
}

class Inflater {
 public:
  explicit Inflater(std::string_view deflated) : rest_(deflated) {
    Expect(inflateInit(&stream_) == Z_OK);
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { inflateEnd(&stream_); }

  std::string Take(uint64_t size) {
    Expect(size <= kLargestObject);
    std::string bytes(size, '\0');
    stream_.next_out = reinterpret_cast<Bytef*>(bytes.data());
    stream_.avail_out = static_cast<uInt>(size);
    while (stream_.avail_out > 0) {
      const auto offered = static_cast<uInt>(std::min<size_t>(rest_.size(), UINT_MAX));
      stream_.next_in = reinterpret_cast<const Bytef*>(rest_.data());
      stream_.avail_in = offered;
      const int status = inflate(&stream_, Z_SYNC_FLUSH);
      rest_.remove_prefix(offered - stream_.avail_in);
      Expect(status == Z_OK || (status == Z_STREAM_END && stream_.avail_out == 0));
    }
    return bytes;
  }

  // An object that is no delta.
  Object TakeObject(ObjectType type, uint64_t size, size_t id_size, uint64_t& budget) {
    constexpr uint64_t kPiece = uint64_t{1} << 20;
    Spend(budget, size);
    Object object{type};
    IdHasher hasher(id_size);
    hasher.Add(HeaderOf(type, size));
    if (size <= kLargestObject || type != ObjectType::kBlob) {
      object.bytes = std::make_shared<std::string>(Take(size));
      hasher.Add(*object.bytes);
    } else {
      for (; size > 0; size -= std::min(size, kPiece)) hasher.Add(Take(std::min(size, kPiece)));
    }
    object.id = hasher.Sum();
    return object;
  }

 private:
  std::string_view rest_;
  z_stream stream_{};
};

std::string Patched(std::string_view base, std::string_view delta, uint64_t& budget) {
  Expect(TakeSize(delta) == base.size());
  const uint64_t size = TakeSize(delta);
  Expect(size <= kLargestObject);
  Spend(budget, size);
  std::string result;
  result.reserve(size);
  while (!delta.empty()) {
    const uint8_t step = TakeByte(delta);
    // An offset of four bytes and a length of three, less those that the step leaves out.
    uint64_t numbers = 0;
    for (unsigned byte = 0; step >= 0x80 && byte < 7; ++byte) {
      if ((step >> byte & 1U) != 0) numbers |= uint64_t{TakeByte(delta)} << (8 * byte);
    }
    const std::string_view from = step >= 0x80 ? base : delta;
    const uint64_t offset = numbers & 0xFFFFFFFFU;
    const uint64_t length = step < 0x80 ? step : (numbers >> 32U != 0 ? numbers >> 32U : 0x10000);
    Expect(length != 0 && offset + length <= from.size() && result.size() + length <= size);
    result.append(from.substr(offset, length));
    if (step < 0x80) delta.remove_prefix(length);
  }
  Expect(result.size() == size);
  return result;
}

bool EndsInItsChecksum(std::string_view bytes, size_t id_size) {
  return bytes.size() >= id_size &&
         bytes.ends_with(IdHasher(id_size).Add(bytes.substr(0, bytes.size() - id_size)).Sum());
}

}  // namespace

Mapped::Mapped(const std::string& path) {
  const Fd file = OpenRegular(path, Locks::kLift);
  struct stat about {};
  Expect(file && fstat(file.get(), &about) == 0);
  const void* start = mmap(nullptr, about.st_size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  Expect(start != MAP_FAILED);
  bytes_ = {static_cast<const char*>(start), static_cast<size_t>(about.st_size)};
}

// NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): munmap writes nothing there.
Mapped::~Mapped() { munmap(const_cast<char*>(bytes_.data()), bytes_.size()); }

Object ReadLooseObject(const std::string& path, size_t id_size, uint64_t& budget) {
  const Mapped file(path);
  Inflater inflater(file.bytes());
  std::string header;
  while (!header.ends_with('\0') && header.size() < 32) header += inflater.Take(1);
  const size_t blank = header.find(' ');
  const auto* name = std::ranges::find(kTypeNames, header.substr(0, blank));
  Expect(blank != header.npos && blank != 0 && name != kTypeNames.end());
  const auto type = static_cast<ObjectType>(name - kTypeNames.begin());
  const uint64_t size = std::strtoull(&header[blank + 1], nullptr, 10);
  Expect(header == HeaderOf(type, size));
  return inflater.TakeObject(type, size, id_size, budget);
}

GitPack::GitPack(const std::string& stem, size_t id_size, uint64_t& budget)
    : id_size_(id_size), budget_(budget), index_(stem + ".idx"), pack_(stem + ".pack") {
  const std::string_view index = index_.bytes();
  Expect(index.size() >= kIndexHeader && index.starts_with("\377tOc") &&
         BigEndian(index.substr(4)) == 2);
  count_ = BigEndian(index.substr(kIndexHeader - 4));
  Expect(index.size() >= kIndexHeader + count_ * (id_size + 8) + 2 * id_size);
}

bool GitPack::IsIntact() const {
  return EndsInItsChecksum(index_.bytes(), id_size_) &&
         EndsInItsChecksum(pack_.bytes(), id_size_) &&
         pack_.bytes().ends_with(checksums().substr(0, id_size_));
}

std::string_view GitPack::IdAt(uint32_t position) const {
  return index_.bytes().substr(kIndexHeader + position * id_size_, id_size_);
}

uint64_t GitPack::OffsetAt(uint32_t position) const {
  const std::string_view offsets = index_.bytes().substr(kIndexHeader + count_ * (id_size_ + 4));
  const uint32_t small = BigEndian(offsets.substr(position * size_t{4}));
  if (small < 0x80000000U) return small;
  const size_t at = count_ * size_t{4} + (small & 0x7FFFFFFFU) * size_t{8};
  Expect(at + 8 <= offsets.size());
  return uint64_t{BigEndian(offsets.substr(at))} << 32U | BigEndian(offsets.substr(at + 4));
}

std::optional<uint64_t> GitPack::Find(std::string_view id) const {
  uint32_t low = 0;
  for (uint32_t high = count_; low < high;) {
    const uint32_t middle = low + (high - low) / 2;
    IdAt(middle) < id ? low = middle + 1 : high = middle;
  }
  return low < count_ && IdAt(low) == id ? std::optional(OffsetAt(low)) : std::nullopt;
}

void GitPack::ForEach(const std::function<void(std::string_view, uint64_t)>& visit) const {
  std::vector<std::pair<uint64_t, uint32_t>> order;
  for (uint32_t position = 0; position < count_; ++position) {
    // Out of order, git could find what Find does not.
    Expect(position == 0 || IdAt(position - 1) < IdAt(position));
    order.emplace_back(OffsetAt(position), position);
  }
  std::ranges::sort(order);
  for (const auto& [offset, position] : order) visit(IdAt(position), offset);
}

GitPack::Entry GitPack::EntryAt(uint64_t offset) const {
  Expect(offset < pack_.bytes().size());
  Entry entry{.deflated = pack_.bytes().substr(offset)};
  const uint8_t first = TakeByte(entry.deflated);
  entry.type = first >> 4U & 7U;
  entry.size = (first & 0xFU) | (first >= 0x80 ? TakeSize(entry.deflated) << 4U : 0);
  if (entry.type == kOffsetDelta) {
    const uint64_t distance = TakeOffset(entry.deflated);
    Expect(distance != 0 && distance <= offset);
    entry.base = offset - distance;
  } else if (entry.type == kIdDelta) {
    entry.base = Find(entry.deflated.substr(0, id_size_));
    Expect(entry.base.has_value());
    entry.deflated.remove_prefix(id_size_);
  } else {
    Expect(entry.type != 0 && entry.type < kTypeNames.size());
  }
  return entry;
}

ObjectType GitPack::TypeAt(uint64_t offset) {
  std::vector<uint64_t> chain;
  while (!types_.contains(offset)) {
    const Entry entry = EntryAt(offset);
    if (!entry.base) {
      types_[offset] = static_cast<ObjectType>(entry.type);
      break;
    }
    chain.push_back(std::exchange(offset, *entry.base));
    Expect(chain.size() <= kLongestChain);
  }
  const ObjectType type = types_[offset];
  for (const uint64_t delta : chain) types_[delta] = type;
  return type;
}

void GitPack::Remember(uint64_t offset, const std::shared_ptr<const std::string>& bytes) {
  if (base_bytes_ > kMostBaseBytes) {
    bases_.clear();
    base_bytes_ = 0;
  }
  bases_[offset] = bytes;
  base_bytes_ += bytes->size() + kObjectCost;
}

Object GitPack::ReadAt(uint64_t offset) {
  Object object{TypeAt(offset)};
  std::vector<std::pair<uint64_t, Entry>> deltas;
  while (!bases_.contains(offset)) {
    const Entry entry = EntryAt(offset);
    if (entry.base) {
      deltas.emplace_back(std::exchange(offset, *entry.base), entry);
      continue;
    }
    Object base = Inflater(entry.deflated).TakeObject(object.type, entry.size, id_size_, budget_);
    if (base.bytes) Remember(offset, base.bytes);
    if (deltas.empty()) return base;
    Expect(base.bytes != nullptr);
  }
  object.bytes = bases_[offset];
  for (; !deltas.empty(); deltas.pop_back()) {
    const auto& [at, delta] = deltas.back();
    Spend(budget_, delta.size);
    object.bytes = std::make_shared<std::string>(
        Patched(*object.bytes, Inflater(delta.deflated).Take(delta.size), budget_));
    Remember(at, object.bytes);
  }
  Spend(budget_, object.bytes->size());
  object.id =
      IdHasher(id_size_).Add(HeaderOf(object.type, object.bytes->size())).Add(*object.bytes).Sum();
  return object;
}

}  // namespace evpack::harness::scanning
