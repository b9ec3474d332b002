#include "format/note.h"

#include <algorithm>
#include <charconv>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "format/base64.h"
#include "format/limits.h"
#include "format/sha256.h"

namespace evpack::format {
namespace {

// An em dash and a space.
constexpr std::string_view kSignatureMark = "\xE2\x80\x94 ";
constexpr size_t kIdSize = 4;

struct Note {
  Checkpoint checkpoint;
  std::string key_name;
  // The key's id, then the signature.
  std::string signature;
};

std::string Encode(const Note& note) {
  return fmt::format("{}\n{}{} {}\n", SignedText(note.checkpoint), kSignatureMark, note.key_name,
                     ToBase64(note.signature));
}

bool IsWord(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) { return c > ' ' && c <= '~'; });
}

Note Decode(std::string_view text) {
  if (text.size() > kMaxNote) Fail("the checkpoint is longer than {} bytes", kMaxNote);
  const std::vector<std::string_view> lines = Split(text, '\n');
  if (lines.size() != 6) Fail("the checkpoint is not three lines, a blank line and one signature");
  const std::vector<std::string_view> words = Split(lines[4], ' ');
  if (words.size() != 3) Fail("the checkpoint's signature line is malformed");

  const std::optional<Checkpoint> checkpoint = ParseCheckpoint(lines[0], lines[1], lines[2]);
  Note note{checkpoint.value_or(Checkpoint()), std::string(words[1]),
            FromBase64(words[2]).value_or("")};
  // Encoding it again catches every other spelling at once.
  if (!checkpoint || !IsWord(note.key_name) || note.signature.size() != kIdSize + kSignatureSize ||
      Encode(note) != text) {
    Fail("the checkpoint is not a strictly encoded signed note");
  }
  return note;
}

}  // namespace

std::string SignedText(const Checkpoint& checkpoint) {
  return fmt::format("{}\n{}\n{}\n", checkpoint.origin, checkpoint.size, ToBase64(checkpoint.root));
}

std::optional<Checkpoint> ParseCheckpoint(std::string_view origin, std::string_view size,
                                          std::string_view root) {
  const std::optional<uint64_t> leaves = ParseSize(size);
  std::string hash = FromBase64(root).value_or("");
  if (!IsWord(origin) || !leaves || hash.size() != sizeof(Digest)) return {};
  return Checkpoint{std::string(origin), *leaves, std::move(hash)};
}

std::optional<uint64_t> ParseSize(std::string_view text) {
  uint64_t size = 0;
  std::from_chars(text.data(), text.data() + text.size(), size);
  if (std::to_string(size) != text) return {};
  return size;
}

std::optional<SignatureLine> ParseSignatureLine(std::string_view line) {
  const std::vector<std::string_view> words = Split(line, ' ');
  if (!line.starts_with(kSignatureMark) || words.size() != 3 || words[1].empty()) return {};
  const std::string bytes = FromBase64(words[2]).value_or("");
  if (bytes.size() <= kIdSize) return {};
  return SignatureLine{std::string(words[1]), bytes.substr(0, kIdSize), bytes.substr(kIdSize)};
}

std::string SignCheckpoint(const Checkpoint& checkpoint, const Signer& signer) {
  const PublicKey& key = signer.public_key();
  return Encode({checkpoint, key.name, key.IdBytes() + signer.Sign(SignedText(checkpoint))});
}

Checkpoint OpenCheckpoint(std::string_view note, const PublicKey& key) {
  const Note decoded = Decode(note);
  const std::string id = decoded.signature.substr(0, kIdSize);
  if (decoded.key_name != key.name || id != key.IdBytes()) {
    Fail("the checkpoint is signed by {}+{}, not by {}", decoded.key_name, Hex(id), key.Id());
  }
  if (!key.Verifies(SignedText(decoded.checkpoint), decoded.signature.substr(kIdSize))) {
    Fail("the checkpoint's signature by {} does not verify", key.Id());
  }
  return decoded.checkpoint;
}

}  // namespace evpack::format
