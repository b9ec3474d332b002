#include "format/stream_reader.h"

#include <utility>

#include "base/error.h"
#include "format/limits.h"
#include "format/turns.h"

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
    const uint64_t start = reach_.signed_end;
    for (Span span; !sealing_;) {
      if (jobs_ > 1 && decode_ && reach_.signed_end - start > kWorthThreads) {
        Turns(*this).Run(jobs_);
        break;
      }
      input_.Release(reach_.signed_end);
      CheckSpan(span);
      Show(span, decoder_);
    }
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

void StreamReader::ShowStored(const Span& span, const Part& part) {
  visitor_.OnPart(part.kind, span.Stored(part));
  shown_end_ = part.end();
}

void StreamReader::AddLeaf(const Span& span, const Part& part) {
  tree_.Append(LeafData(part.kind, span.Stored(part)));
  reach_.work += part.size;
}

StreamReader::Part StreamReader::NextPart() {
  const uint64_t at = reach_.framed_end;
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
  if (part.kind != Kind::kCheckpoint && part.end() - reach_.signed_end > kMaxUnsigned) {
    throw Damage(at, at + kPrefixSize,
                 fmt::format("more than {} MiB pass without a checkpoint", kMaxUnsigned / kMiB));
  }
  Need(at, part.size);
  reach_.framed_end = part.end();
  reach_.work += kPrefixSize;
  return part;
}

void StreamReader::ReadHeader() {
  const Part first = NextPart();
  if (first.kind != Kind::kHeader) {
    throw Damage(first.offset, std::nullopt, "this frame belongs to no stream");
  }
  const std::string_view body = input_.At(first.offset, first.size).substr(kPrefixSize);
  header_ = Placed(first.offset, first.end(), [&] { return DecodeHeader(body); });

  const Part note = NextPart();
  if (note.kind != Kind::kCheckpoint) {
    throw Damage(note.offset, note.offset + kPrefixSize, "no checkpoint follows the header");
  }
  Span span{{first}, note};
  Verify(span);
  decode_ = visitor_.OnStream(header_);
  if (header_.version != kVersion || (header_.features & ~kKnownFeatures) != 0) {
    throw Trouble{{Ending::State::kUnsupported, first.offset,
                   fmt::format("the stream has format version {} with features {:#x}, and this "
                               "release reads version {} with features {:#x}; use a newer one",
                               header_.version, header_.features, kVersion, kKnownFeatures)}};
  }
  Show(span, decoder_);
}

void StreamReader::CheckSpan(Span& span) {
  span.parts.clear();
  Part part = NextPart();
  for (; part.kind != Kind::kCheckpoint; part = NextPart()) {
    if (part.kind == Kind::kHeader) {
      throw Damage(part.offset, part.end(), "another stream starts before this one is sealed");
    }
    span.parts.push_back(part);
  }
  span.note = part;
  Verify(span);
}

void StreamReader::Verify(Span& span) {
  const Part& note = span.note;
  span.bytes = input_.At(reach_.signed_end, note.end() - reach_.signed_end);
  const std::string_view text = span.Stored(note).substr(kPrefixSize);
  span.checkpoint =
      Placed(note.offset, note.end(), [&] { return OpenCheckpoint(text, header_.key); });
  if (span.checkpoint.origin != header_.Origin()) {
    throw Damage(note.offset, note.end(),
                 fmt::format("the checkpoint is of {}, not of {}", span.checkpoint.origin,
                             header_.Origin()));
  }
  for (const Part& part : span.parts) AddLeaf(span, part);
  if (span.checkpoint.size != tree_.size() || span.checkpoint.root != View(tree_.Root())) {
    throw Damage(reach_.signed_end, note.end(),
                 fmt::format("the checkpoint at byte {} was signed over other bytes than those "
                             "that lead up to it",
                             note.offset));
  }
  AddLeaf(span, note);
  reach_.signed_end = note.end();
}

void StreamReader::Show(const Span& span, ChunkDecoder& decoder) {
  for (const Part& part : span.parts) {
    const std::string_view body = span.Stored(part).substr(kPrefixSize);
    if (part.kind == Kind::kChunk) {
      ShowChunk(part, body, decoder);
    } else if (part.kind == Kind::kStub) {
      visitor_.OnAttachment(true, {}, {});
    } else if (part.kind == Kind::kAttachment) {
      const Attachment attachment =
          Placed(part.offset, std::nullopt, [&] { return DecodeAttachment(body); });
      visitor_.OnAttachment(false, attachment.name, attachment.content);
    }
    ShowStored(span, part);
  }
  ShowStored(span, span.note);
  visitor_.OnCheckpoint(span.checkpoint, records_);
}

void StreamReader::ShowChunk(const Part& part, std::string_view body, ChunkDecoder& decoder) {
  const Descriptor descriptor = DecodeDescriptor(body.substr(0, kDescriptorBodySize));
  if (descriptor.first != records_) {
    throw Damage(
        part.offset, std::nullopt,
        fmt::format("the chunk starts at record {}, not at {}", descriptor.first, records_));
  }
  if (decode_) {
    const auto problem = decoder.Decode(descriptor, body.substr(kDescriptorBodySize), visitor_);
    if (problem) throw Damage(part.offset, std::nullopt, *problem);
  }
  records_ += descriptor.records;
}

}  // namespace evpack::format
