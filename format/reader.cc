#include "format/reader.h"

#include <unistd.h>

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "format/chunk_decoder.h"
#include "format/foreign.h"
#include "format/frames.h"
#include "format/input.h"
#include "format/limits.h"
#include "format/stream_reader.h"

namespace evpack::format {
namespace {

// What lies between some trouble and the next stream.
struct Remains {
  // The offset of the next header, or the end of the input.
  uint64_t end;
  // The same, less the zero bytes just before it, which a crash can leave in place of data.
  uint64_t data_end;
};

size_t FindHeader(std::string_view bytes) {
  for (size_t at = bytes.find(kMagic);
       at != std::string_view::npos && at + kPrefixSize <= bytes.size();
       at = bytes.find(kMagic, at + 1)) {
    if (IsHeaderPrefix(bytes.substr(at, kPrefixSize))) return at;
  }
  return std::string_view::npos;
}

Remains SkipToHeader(Input& input, uint64_t from, PackVisitor& visitor) {
  constexpr size_t kStep = 4096;
  Remains remains{from, from};
  while (true) {
    input.Release(remains.end);
    // The extra bytes show the whole of a prefix that starts within this step.
    const std::string_view window = input.At(remains.end, kStep + kPrefixSize - 1);
    const std::string_view skipped = window.substr(0, std::min(FindHeader(window), kStep));
    if (const size_t last = skipped.find_last_not_of('\0'); last != std::string_view::npos) {
      remains.data_end = remains.end + last + 1;
    }
    visitor.OnUnsigned(skipped);
    remains.end += skipped.size();
    if (skipped.size() < kStep) return remains;
  }
}

Ending Unfinished(uint64_t start, uint64_t signed_end, uint64_t end) {
  std::string problem = signed_end == start ? "a stream stops before its first checkpoint"
                                            : "the stream stops without a seal";
  if (end > signed_end) problem += ", leaving " + Count(end - signed_end, "unsigned byte");
  return {Ending::State::kUnfinished, signed_end, problem, end - signed_end};
}

class PackReader {
 public:
  PackReader(Input& input, PackVisitor& visitor) : input_(input), visitor_(visitor) {}

  void Read(const std::string& name) {
    RefuseForeign(input_, name);
    uint64_t at = 0;
    for (size_t streams = 0; !input_.At(at, 1).empty(); ++streams) {
      if (streams == kMaxStreams) {
        visitor_.OnEnd(
            {Ending::State::kDamaged, at,
             fmt::format("the pack has more than the limit of {} streams", kMaxStreams)});
        return PassRest(at);
      }
      at = ReadStream(at);
    }
  }

 private:
  void PassRest(uint64_t at) {
    for (std::string_view bytes; !(bytes = input_.At(at, kMiB)).empty();) {
      visitor_.OnUnsigned(bytes);
      input_.Release(at += bytes.size());
    }
  }

  // Returns where the next stream starts.
  uint64_t ReadStream(uint64_t start) {
    StreamReader stream(input_, start, decoder_, visitor_, visitor_.jobs());
    const std::optional<Trouble> trouble = stream.Read();
    work_ += stream.work();
    if (!trouble) {
      visitor_.OnEnd({});
      return stream.signed_end();
    }
    const uint64_t from = std::max(start + 1, RescanFrom(stream));
    visitor_.OnUnsigned(input_.At(stream.shown_end(), from - stream.shown_end()));
    const Remains remains = SkipToHeader(input_, from, visitor_);
    const bool cut = trouble->seen_by && remains.data_end < *trouble->seen_by;
    visitor_.OnEnd(cut ? Unfinished(start, stream.signed_end(), remains.end) : trouble->ending);
    return remains.end;
  }

  // A torn frame swallows the start of the next stream, so the search goes back to the last good
  // checkpoint. Streams crafted to lie inside each other would have the same bytes read again and
  // again, so it goes back only while the work done is in proportion to the bytes passed.
  uint64_t RescanFrom(const StreamReader& stream) const {
    return work_ <= 4 * stream.framed_end() + kMiB ? stream.signed_end() : stream.framed_end();
  }

  Input& input_;
  PackVisitor& visitor_;
  ChunkDecoder decoder_;
  uint64_t work_ = 0;
};

}  // namespace

void ReadPack(int fd, const std::string& name, PackVisitor& visitor) {
  Input input(fd, name);
  PackReader(input, visitor).Read(name);
}

void ReadPack(std::string_view bytes, const std::string& name, PackVisitor& visitor) {
  Input input(bytes);
  PackReader(input, visitor).Read(name);
}

std::string PackName(const std::string& path) { return path == "-" ? "standard input" : path; }

void ReadPackFile(const std::string& path, PackVisitor& visitor) {
  if (path == "-") return ReadPack(STDIN_FILENO, PackName(path), visitor);
  ReadPack(OpenToRead(path).get(), path, visitor);
}

}  // namespace evpack::format
