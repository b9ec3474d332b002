#include "testing/forgery.h"

#include "base/text.h"
#include "format/frames.h"
#include "format/note.h"
#include "format/tree.h"
#include "testing/scenario.h"

namespace evpack::testing {

using format::Kind;
using format::kPrefixSize;

std::vector<std::string> Parts(std::string_view stream) {
  std::vector<std::string> parts;
  while (!stream.empty()) {
    const format::Prefix prefix = format::DecodePrefix(stream.substr(0, kPrefixSize));
    size_t size = kPrefixSize + prefix.body_size;
    if (prefix.kind == Kind::kChunk) {
      size += format::DecodeDescriptor(stream.substr(kPrefixSize, prefix.body_size)).stored_size;
    }
    parts.emplace_back(stream.substr(0, size));
    stream.remove_prefix(size);
  }
  return parts;
}

std::string Joined(const std::vector<std::string>& parts) { return Join(parts, ""); }

format::StreamHeader HeaderOf(std::string_view stream) {
  return format::DecodeHeader(Parts(stream).at(0).substr(kPrefixSize));
}

std::string NoteOf(std::string_view part) { return std::string(part.substr(kPrefixSize)); }

std::string SignAgain(const std::vector<std::string>& parts) {
  const format::StreamHeader header = HeaderOf(parts.at(0));
  const auto key = format::SecretKey::FromSeed(header.key.name, TestSeed(header.key.name));
  format::Tree tree;
  std::string stream;
  for (std::string part : parts) {
    const Kind kind = format::DecodePrefix(part.substr(0, kPrefixSize)).kind;
    if (kind == Kind::kCheckpoint) {
      const format::Checkpoint checkpoint{header.Origin(), tree.size(),
                                          std::string(format::View(tree.Root()))};
      part = format::EncodeFrame(kind, {format::SignCheckpoint(checkpoint, key)});
    }
    tree.Append(format::LeafData(kind, part));
    stream += part;
  }
  return stream;
}

}  // namespace evpack::testing
