#include "archive/ledger.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <functional>
#include <optional>

#include "archive/files.h"
#include "archive/layout.h"
#include "base/text.h"
#include "format/base64.h"
#include "format/random.h"
#include "format/tree.h"

namespace evpack::archive {
namespace {

constexpr std::string_view kSubtreeLabel = "subtree ";
constexpr std::string_view kKeyLabel = "key ";
constexpr size_t kOriginBytes = 16;

// From the largest.
std::vector<uint64_t> NumbersIn(const std::string& folder) {
  std::vector<uint64_t> numbers;
  for (const std::string& name : NamesIn(folder)) {
    uint64_t number = 0;
    const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), number);
    const bool plain = error == std::errc() && end == name.data() + name.size();
    if (plain && name.size() == 3) numbers.push_back(number);
  }
  std::ranges::sort(numbers, std::greater());
  return numbers;
}

// The highest entry below a folder whose names each stand for `span` entries. A search by halves
// would take a gap for the end, and the next entry would fork the ledger.
std::optional<uint64_t> LastBelow(const std::string& folder, uint64_t span) {
  const auto below = [&](uint64_t number) { return fmt::format("{}/{:03}", folder, number); };
  const std::vector<uint64_t> numbers = NumbersIn(folder);
  for (size_t i = 0; i < numbers.size(); ++i) {
    const uint64_t number = numbers[i];
    const std::optional<uint64_t> last = span == 1 ? 0 : LastBelow(below(number), span / kFanOut);
    if (!last) continue;
    // A listing may miss a name that was added while it was made.
    for (uint64_t earlier = 0; numbers.size() - i <= number && earlier < number; ++earlier) {
      if (!Exists(below(earlier))) FailDamaged(below(earlier), "is missing from the ledger");
    }
    return number * span + *last;
  }
  return std::nullopt;
}

format::Digest RootOf(const std::vector<format::Digest>& peaks) {
  format::Digest root = peaks.back();
  for (size_t i = peaks.size() - 1; i > 0; --i) root = format::NodeHash(peaks[i - 1], root);
  return root;
}

}  // namespace

void FailDamaged(std::string_view file, std::string_view what) {
  throw Damaged(fmt::format("{}: {}; {}", file, what, kRestore));
}

void FailNoArchive(std::string_view folder) {
  Fail("{}: not an archive; give a folder that `evpack archive add` has written to", folder);
}

std::string EntryFile::Encode() const {
  std::string text = entry.Encode();
  for (size_t level = 1; level < subtrees.size(); ++level) {
    text += fmt::format("{}{}\n", kSubtreeLabel, format::ToBase64(format::View(subtrees[level])));
  }
  return fmt::format("{}{}{}\n\n{}", text, kKeyLabel, key.ToString(), note);
}

EntryFile EntryFile::Decode(std::string_view text) {
  const size_t blank = text.find("\n\n");
  if (blank == std::string_view::npos) Fail("the entry has no checkpoint");
  const std::vector<std::string_view> lines = Split(text.substr(0, blank), '\n');
  const std::string_view leaf = text.substr(0, lines.front().size() + 1);
  EntryFile file{.entry = format::LedgerEntry::Decode(leaf),
                 .subtrees = {format::LeafHash(leaf)},
                 .note = std::string(text.substr(blank + 2))};
  for (const std::string_view line : lines) {
    if (line.starts_with(kKeyLabel))
      file.key = format::PublicKey::Parse(line.substr(kKeyLabel.size()));
    if (!line.starts_with(kSubtreeLabel)) continue;
    const std::string hash = format::FromBase64(line.substr(kSubtreeLabel.size())).value_or("");
    hash.copy(file.subtrees.emplace_back().data(), sizeof(format::Digest));
  }
  if (file.key.bytes.empty() || file.Encode() != text) Fail("the entry is not strictly encoded");
  return file;
}

format::Checkpoint EntryFile::Open(uint64_t index) const {
  format::Checkpoint checkpoint = format::OpenCheckpoint(note, key);
  if (!checkpoint.origin.starts_with(format::kLedgerOrigin))
    Fail("the checkpoint is not a ledger's");
  if (checkpoint.size != index + 1)
    Fail("the checkpoint is of size {}, not {}", checkpoint.size, index + 1);
  return checkpoint;
}

std::vector<format::Digest> Frontier::Grow(const format::Digest& leaf) {
  std::vector<format::Digest> subtrees = {leaf};
  for (uint64_t carry = size; (carry & 1) != 0; carry >>= 1) {
    subtrees.push_back(format::NodeHash(peaks.back(), subtrees.back()));
    peaks.pop_back();
  }
  peaks.push_back(subtrees.back());
  ++size;
  return subtrees;
}

std::string Frontier::Root() const { return std::string(format::View(RootOf(peaks))); }

EntryFile ReadEntryFile(const std::string& folder, uint64_t index) {
  const std::string file = folder + "/" + EntryPath(index);
  const std::optional<std::string> text = ReadSmallFile(file);
  if (!text) FailDamaged(file, fmt::format("entry {} is missing", index));
  try {
    EntryFile decoded = EntryFile::Decode(*text);
    if (decoded.subtrees.size() != static_cast<size_t>(std::countr_one(index)) + 1)
      Fail("the entry has the subtrees of another place in the ledger");
    return decoded;
  } catch (const Error& error) {
    FailDamaged(file, fmt::format("entry {} was edited: {}", index, error.what()));
  }
}

std::string PointerText(uint64_t index) { return fmt::format("{}\n", index); }

std::optional<uint64_t> ReadPointer(const std::string& file) {
  const std::optional<std::string> text = ReadSmallFile(file);
  if (!text) return std::nullopt;
  uint64_t index = 0;
  std::from_chars(text->data(), text->data() + text->size(), index);
  if (PointerText(index) != *text) FailDamaged(file, "was edited: it is not an entry's number");
  return index;
}

Ledger::Ledger(std::string folder) : folder_(std::move(folder)) {
  const auto last = LastBelow(fmt::format("{}/{}", folder_, kLedgerFolder), kFanOut * kFanOut);
  if (!last) return;
  head_ = ReadEntryFile(folder_, *last);
  frontier_ = FrontierAt(*last);
  checkpoint_ = Verify(head_, frontier_);
}

Ledger Ledger::Open(const std::string& folder) {
  Ledger ledger(folder);
  if (ledger.size() == 0) FailNoArchive(folder);
  return ledger;
}

Frontier Ledger::FrontierAt(uint64_t size) const {
  Frontier frontier{.size = size};
  for (unsigned level = std::bit_width(size); level-- > 0;) {
    if (((size >> level) & 1) != 0) frontier.peaks.push_back(Subtree(level, (size >> level) - 1));
  }
  return frontier;
}

format::Checkpoint Ledger::Verify(const EntryFile& file, Frontier& frontier) const {
  const uint64_t index = frontier.size;
  try {
    format::Checkpoint checkpoint = file.Open(index);
    if (frontier.Grow(file.subtrees.front()) != file.subtrees || frontier.Root() != checkpoint.root)
      Fail("the checkpoint is not of this entry and those before it");
    return checkpoint;
  } catch (const Error& error) {
    FailDamaged(folder_ + "/" + EntryPath(index),
                fmt::format("entry {} does not verify: {}", index, error.what()));
  }
}

format::LedgerEntry Ledger::Entry(uint64_t index) const {
  return index + 1 == size() ? head_.entry : ReadEntryFile(folder_, index).entry;
}

EntryFile Ledger::Signed(uint64_t size) const {
  EntryFile file = ReadEntryFile(folder_, size - 1);
  Frontier frontier = FrontierAt(size - 1);
  Verify(file, frontier);
  return file;
}

format::Digest Ledger::Subtree(unsigned level, uint64_t index) const {
  return ReadEntryFile(folder_, ((index + 1) << level) - 1).subtrees.at(level);
}

std::vector<uint64_t> Ledger::Pointers(std::string_view id) const {
  std::vector<uint64_t> indexes;
  while (true) {
    const std::string file = folder_ + "/" + PointerPath(id, indexes.size());
    const std::optional<uint64_t> index = ReadPointer(file);
    if (!index) return indexes;
    if (*index >= size()) {
      if (Exists(folder_ + "/" + EntryPath(*index))) return indexes;
      FailDamaged(file, fmt::format("points to entry {}, which was removed", *index));
    }
    if (Entry(*index).id != id || (!indexes.empty() && *index <= indexes.back()))
      FailDamaged(file, fmt::format("points to entry {}, which is not this pack's next", *index));
    indexes.push_back(*index);
  }
}

std::vector<uint64_t> Ledger::Find(std::string_view id) const {
  std::vector<uint64_t> indexes = Pointers(id);
  // Only the last entry can lack its pointer.
  if (size() > 0 && head_.entry.id == id && (indexes.empty() || indexes.back() + 1 < size()))
    indexes.push_back(size() - 1);
  return indexes;
}

std::string Ledger::HeadPointer() const {
  return PointerPath(head_.entry.id, Find(head_.entry.id).size() - 1);
}

void Ledger::Settle() {
  if (settled_ || size() == 0) return;
  const uint64_t index = size() - 1;
  const std::string pointer = HeadPointer();
  // A pointer is written only after its entry is durable.
  if (Exists(folder_ + "/" + pointer)) {
    SyncPath(folder_, pointer);
  } else {
    SyncPath(folder_, EntryPath(index));
    WriteOnce(folder_, pointer, PointerText(index));
  }
  settled_ = true;
}

void Ledger::Repoint(std::string_view id) const {
  size_t version = 0;
  // Settle sees to the last entry.
  for (uint64_t index = 0; index + 1 < size(); ++index) {
    if (Entry(index).id == id) WriteOnce(folder_, PointerPath(id, version++), PointerText(index));
  }
}

bool Ledger::Append(const format::LedgerEntry& entry, const format::Signer& signer) {
  if (size() == kFanOut * kFanOut * kFanOut)
    Fail("{}: the ledger is full, with {} entries; start another archive", folder_, size());
  const std::string first = folder_ + "/" + EntryPath(0);
  if (size() == 0 && !NamesIn(fmt::format("{}/{}", folder_, kIndexFolder)).empty() &&
      !Exists(first))
    FailDamaged(first, "the ledger was removed, and its index is left");
  Settle();
  Frontier frontier = frontier_;
  EntryFile file{entry, frontier.Grow(format::LeafHash(entry.Encode())), signer.public_key()};
  const format::Checkpoint checkpoint{
      size() > 0 ? origin()
                 : std::string(format::kLedgerOrigin) + Hex(format::RandomBytes(kOriginBytes)),
      frontier.size, frontier.Root()};
  file.note = format::SignCheckpoint(checkpoint, signer);
  if (!WriteOnce(folder_, EntryPath(size()), file.Encode())) return false;

  head_ = std::move(file);
  checkpoint_ = checkpoint;
  frontier_ = std::move(frontier);
  settled_ = false;
  WriteOnce(folder_, HeadPointer(), PointerText(size() - 1));
  settled_ = true;
  return true;
}

}  // namespace evpack::archive
