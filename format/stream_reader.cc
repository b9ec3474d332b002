#include "format/stream_reader.h"

#include <utility>

#include "base/error.h"
#include "format/limits.h"

namespace evpack::format {
namespace {

Trouble Damage(uint64_t offset, std::optional<uint64_t> seen_by, std::string problem) {
  return {{Ending::State::kDamaged, offset, std::move(problem)}, seen_by};
}

// Runs a decoder, and gives its refusal a place. The input must be read outside
// it, since a failure to read is not damage.
template <typename Decode>
auto Placed(uint64_t offset, std::optional<uint64_t> seen_by, const Decode& decode) {
  try {
    return decode();
  } catch (const Error& error) {
    throw Damage(offset, seen_by, error.what());
  }
}

}  // namespace

std::optional<Trouble> StreamReader::Read() {
  try {
    ReadHeader();
    while (!sealing_) ReadToCheckpoint();
    return std::nullopt;
  } catch (Trouble& trouble) {
    return std::move(trouble);
  }
}

std::string_view StreamReader::Need(uint64_t offset, size_t size) {
  const std::string_view bytes = input_.At(offset, size);
  if (bytes.size() < size) throw Damage(offset, offset + size, "the pack ends inside a frame");
  return bytes;
}

std::string_view StreamReader::Body(const Part& part) {
  return input_.At(part.offset + kPrefixSize, part.size - kPrefixSize);
}

void StreamReader::ShowStored(const Part& part) {
  visitor_.OnPart(part.kind, input_.At(part.offset, part.size));
  shown_end_ = part.end();
}

void StreamReader::AddLeaf(const Part& part) {
  tree_.Append(LeafData(part.kind, input_.At(part.offset, part.size)));
  work_ += part.size;
}

StreamReader::Part StreamReader::NextPart() {
  const uint64_t at = next_;
  if (const size_t matched = MatchMagic(input_.At(at, kMagic.size())); matched < kMagic.size()) {
    throw Damage(at, at + matched + 1, "no frame starts here");
  }
  const std::string_view bytes = Need(at, kPrefixSize);
  const Prefix prefix = Placed(at, at + kPrefixSize, [&] { return DecodePrefix(bytes); });
  Part part{prefix.kind, at, kPrefixSize + prefix.body_size};
  if (sealing_ && part.kind != Kind::kCheckpoint) {
    throw Damage(at, at + kPrefixSize, "no checkpoint follows the chunk that seals the stream");
  }
  if (part.kind == Kind::kChunk) {
    const std::string_view body = Need(at, part.size).substr(kPrefixSize);
    const Descriptor descriptor = Placed(at, part.end(), [&] { return DecodeDescriptor(body); });
    part.size += descriptor.stored_size;
    sealing_ = descriptor.seals;
  }
  if (part.kind != Kind::kCheckpoint && part.end() - signed_end_ > kMaxUnsigned) {
    throw Damage(at, at + kPrefixSize,
                 fmt::format("more than {} MiB pass without a checkpoint", kMaxUnsigned / kMiB));
  }
  Need(at, part.size);
  next_ = part.end();
  work_ += kPrefixSize;
  return part;
}

void StreamReader::ReadHeader() {
  const Part first = NextPart();
  if (first.kind != Kind::kHeader) {
    throw Damage(first.offset, std::nullopt, "this frame belongs to no stream");
  }
  const std::string_view body = Body(first);
  header_ = Placed(first.offset, first.end(), [&] { return DecodeHeader(body); });
  unsigned_ = {first};

  const Part note = NextPart();
  if (note.kind != Kind::kCheckpoint) {
    throw Damage(note.offset, note.offset + kPrefixSize, "no checkpoint follows the header");
  }
  const Checkpoint checkpoint = Verify(note);
  decode_ = visitor_.OnStream(header_);
  if (header_.version != kVersion || (header_.features & ~kKnownFeatures) != 0) {
    throw Trouble{{Ending::State::kUnsupported, first.offset,
                   fmt::format("the stream has format version {} with features {:#x}, and this "
                               "release reads version {} with features {:#x}; use a newer one",
                               header_.version, header_.features, kVersion, kKnownFeatures)}};
  }
  ShowStored(first);
  ShowStored(note);
  visitor_.OnCheckpoint(checkpoint, 0);
}

void StreamReader::ReadToCheckpoint() {
  input_.Release(signed_end_);
  unsigned_.clear();
  Part part = NextPart();
  for (; part.kind != Kind::kCheckpoint; part = NextPart()) {
    if (part.kind == Kind::kHeader) {
      throw Damage(part.offset, part.end(), "another stream starts before this one is sealed");
    }
    unsigned_.push_back(part);
  }
  const Checkpoint checkpoint = Verify(part);
  for (const Part& covered : unsigned_) Deliver(covered);
  ShowStored(part);
  visitor_.OnCheckpoint(checkpoint, records_);
}

Checkpoint StreamReader::Verify(const Part& note) {
  const std::string_view text = Body(note);
  Checkpoint checkpoint =
      Placed(note.offset, note.end(), [&] { return OpenCheckpoint(text, header_.key); });
  if (checkpoint.origin != header_.Origin()) {
    throw Damage(
        note.offset, note.end(),
        fmt::format("the checkpoint is of {}, not of {}", checkpoint.origin, header_.Origin()));
  }
  for (const Part& part : unsigned_) AddLeaf(part);
  if (checkpoint.size != tree_.size() || checkpoint.root != View(tree_.Root())) {
    throw Damage(signed_end_, note.end(),
                 fmt::format("the checkpoint at byte {} was signed over other bytes than those "
                             "that lead up to it",
                             note.offset));
  }
  AddLeaf(note);
  signed_end_ = note.end();
  return checkpoint;
}

void StreamReader::Deliver(const Part& part) {
  if (part.kind == Kind::kChunk) {
    DeliverChunk(part);
  } else if (part.kind == Kind::kStub) {
    visitor_.OnAttachment(true, {}, {});
  } else {
    const std::string_view body = Body(part);
    const Attachment attachment =
        Placed(part.offset, std::nullopt, [&] { return DecodeAttachment(body); });
    visitor_.OnAttachment(false, attachment.name, attachment.content);
  }
  ShowStored(part);
}

void StreamReader::DeliverChunk(const Part& part) {
  const std::string_view body = Body(part);
  const Descriptor descriptor = DecodeDescriptor(body.substr(0, kDescriptorBodySize));
  if (descriptor.first != records_) {
    throw Damage(
        part.offset, std::nullopt,
        fmt::format("the chunk starts at record {}, not at {}", descriptor.first, records_));
  }
  if (decode_) {
    const auto problem = decoder_.Decode(descriptor, body.substr(kDescriptorBodySize), visitor_);
    if (problem) throw Damage(part.offset, std::nullopt, *problem);
  }
  records_ += descriptor.records;
}

}  // namespace evpack::format
