#include "format/rewrite.h"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "base/text.h"
#include "format/draft_file.h"
#include "format/frames.h"
#include "format/limits.h"
#include "format/reader.h"

namespace evpack::format {
namespace {

// One stream, as far as one input has it.
struct Copy {
  std::string input;
  StreamHeader header;
  Checkpoint last;
  uint64_t stubs = 0;
  bool sealed = false;
};

// Copies the signed bytes of packs to a file, and refuses a pack that is worse than cut short.
class Copier : public PackVisitor {
 public:
  // Both must outlive it.
  Copier(DraftFile& file, Rewritten& result) : file_(file), result_(result) {}

  void Read(const std::string& path) {
    input_ = PackName(path);
    ReadPackFile(path, *this);
  }
  const std::vector<Copy>& copies() const { return copies_; }

  bool OnStream(const StreamHeader& header) override {
    if (copies_.size() == kMaxStreams) {
      Fail("{}: the input passes the limit of {} streams, copies included; give fewer packs",
           input_, kMaxStreams);
    }
    copies_.push_back({input_, header});
    open_ = true;
    // Some damage shows only when a chunk is decoded.
    return true;
  }
  void OnRecord(uint64_t /*index*/, const v1::Record* /*record*/) override {}
  void OnPart(Kind kind, std::string_view stored) override {
    if (kind == Kind::kStub) ++copies_.back().stubs;
    file_.Write(stored);
  }
  void OnCheckpoint(const Checkpoint& checkpoint, uint64_t /*records*/) override {
    copies_.back().last = checkpoint;
  }

  void OnEnd(const Ending& ending) override {
    const std::string place =
        fmt::format("{}: {}at byte {}", input_,
                    open_ ? "stream " + copies_.back().header.name + ", " : "", ending.offset);
    switch (ending.state) {
      case Ending::State::kDamaged:
        throw Tampered(fmt::format("{}: damaged: {}; get the pack again from where it was recorded",
                                   place, ending.problem));
      case Ending::State::kUnsupported:
        Fail("{}: {}", place, ending.problem);
      case Ending::State::kSealed:
        copies_.back().sealed = true;
        break;
      case Ending::State::kUnfinished:
        if (!open_) OnStreamless(place);
        if (ending.unsigned_bytes > 0) {
          result_.omissions.push_back(
              fmt::format("{}: left out {}", place, Count(ending.unsigned_bytes, "unsigned byte")));
        }
    }
    open_ = false;
  }

 private:
  // A stream was cut before its first checkpoint, so that the result will hold no trace of it.
  virtual void OnStreamless(const std::string& /*place*/) {}

  DraftFile& file_;
  Rewritten& result_;
  std::string input_;
  std::vector<Copy> copies_;
  bool open_ = false;
};

class Redactor : public Copier {
 public:
  Redactor(DraftFile& file, Rewritten& result, const std::vector<std::string>& names)
      : Copier(file, result),
        redacted_(result.redacted),
        names_(names),
        unmatched_(names.begin(), names.end()) {}

  const std::set<std::string>& unmatched() const { return unmatched_; }

  void OnPart(Kind kind, std::string_view stored) override {
    if (kind != Kind::kAttachment || !Choose(DecodeAttachment(stored.substr(kPrefixSize)).name)) {
      return Copier::OnPart(kind, stored);
    }
    ++redacted_;
    Copier::OnPart(Kind::kStub, EncodeStub(stored));
  }

 private:
  bool Choose(std::string_view name) {
    const auto matches = [&](const std::string& wanted) { return IsNamed(name, wanted); };
    std::erase_if(unmatched_, matches);
    return names_.empty() || std::ranges::any_of(names_, matches);
  }

  // Dropping those bytes could make the pack sealed, and keeping them could keep an attachment.
  void OnStreamless(const std::string& place) override {
    Fail("{}: a stream stops before its first checkpoint; trim it with `evpack join` first", place);
  }

  uint64_t& redacted_;
  const std::vector<std::string>& names_;
  std::set<std::string> unmatched_;
};

void RefuseSecondRun(const std::vector<Copy>& copies) {
  const Copy* first = nullptr;
  for (const Copy& copy : copies) {
    if (copy.header.standalone) continue;
    if (first == nullptr) first = &copy;
    if (copy.header.id == first->header.id) continue;
    throw Tampered(fmt::format(
        "{}: stream {} is of run {}, but stream {} of {} is of run {}; keep each run in a pack of "
        "its own",
        copy.input, copy.header.name, Hex(copy.header.id), first->header.name, first->input,
        Hex(first->header.id)));
  }
}

// Reads the streams that a Copier wrote, and passes on the longest copy of each. A root covers all
// before it, so another copy has the same history if its last checkpoint turns up in that one.
class Selector : public PackVisitor {
 public:
  // All of these must outlive it.
  Selector(const std::vector<Copy>& copies, DraftFile& file, Rewritten& result)
      : copies_(copies), file_(file), result_(result) {}

  bool OnStream(const StreamHeader& header) override {
    const Copy* self = &copies_.at(next_++);
    const std::string origin = header.Origin();
    std::vector<const Copy*> same;
    for (const Copy& copy : copies_) {
      if (copy.last.origin == origin) same.push_back(&copy);
    }
    // Between equals, what someone redacted should not come back.
    const Copy* best = *std::ranges::max_element(
        same, {}, [](const Copy* copy) { return std::tuple(copy->last.size, copy->stubs); });
    kept_ = best == self ? self : nullptr;
    if (kept_ == nullptr) {
      result_.omissions.push_back(fmt::format("{}: left out a copy of stream {}, which {} holds",
                                              self->input, header.name, best->input));
    } else {
      unconfirmed_ = std::move(same);
    }
    return false;
  }
  void OnRecord(uint64_t /*index*/, const v1::Record* /*record*/) override {}
  void OnPart(Kind /*kind*/, std::string_view stored) override {
    if (kept_ != nullptr) file_.Write(stored);
  }
  void OnCheckpoint(const Checkpoint& checkpoint, uint64_t /*records*/) override {
    std::erase_if(unconfirmed_, [&](const Copy* copy) { return copy->last == checkpoint; });
  }

  void OnEnd(const Ending& ending) override {
    if (ending.state == Ending::State::kDamaged) {
      Fail("a temporary copy was damaged: {}; check the disk", ending.problem);
    }
    if (kept_ == nullptr) return;
    if (!unconfirmed_.empty()) {
      throw Tampered(fmt::format(
          "{}: stream {} has a different signed history in {}; keep both, and find out who wrote "
          "the second",
          kept_->input, kept_->header.name, unconfirmed_.front()->input));
    }
    ++result_.streams;
    if (!kept_->sealed) result_.unfinished.push_back(kept_->header.name);
  }

 private:
  const std::vector<Copy>& copies_;
  DraftFile& file_;
  Rewritten& result_;
  size_t next_ = 0;
  // The stream being read, if it is the copy to keep.
  const Copy* kept_ = nullptr;
  std::vector<const Copy*> unconfirmed_;
};

}  // namespace

bool IsNamed(std::string_view name, std::string_view wanted) {
  return name == wanted || Printable(name) == wanted;
}

Rewritten JoinPacks(const std::vector<std::string>& inputs, const std::string& output) {
  if (std::ranges::count(inputs, "-") > 1) Fail("standard input can be read once; give one `-`");
  Rewritten result;
  // The longest copy may come last and from a pipe, so all of them wait on disk.
  DraftFile spool(output, DraftFile::Mode::kCreate);
  Copier copier(spool, result);
  for (const std::string& input : inputs) copier.Read(input);
  if (copier.copies().empty()) Fail("{}: not written, as the input has no signed stream", output);
  RefuseSecondRun(copier.copies());

  DraftFile file(output, DraftFile::Mode::kCreate);
  Selector selector(copier.copies(), file, result);
  ReadPack(spool.Rewind(), output, selector);
  file.Publish();
  return result;
}

Rewritten RedactPack(const std::string& input, const std::string& output,
                     const std::vector<std::string>& names) {
  const bool in_place = output.empty();
  if (in_place && input == "-") Fail("standard input cannot be replaced; write a new pack instead");
  DraftFile file(in_place ? input : output,
                 in_place ? DraftFile::Mode::kReplace : DraftFile::Mode::kCreate);
  Rewritten result;
  Redactor redactor(file, result, names);
  redactor.Read(input);
  if (!redactor.unmatched().empty()) {
    Fail("{}: no attachment is named '{}'; `evpack cat` lists them", PackName(input),
         *redactor.unmatched().begin());
  }
  for (const Copy& copy : redactor.copies()) {
    ++result.streams;
    if (!copy.sealed) result.unfinished.push_back(copy.header.name);
  }
  if (in_place && !result.unfinished.empty()) {
    Fail(
        "{}: stream {} has no seal, so a recorder may still be writing here; write a new pack "
        "instead",
        input, result.unfinished.front());
  }
  file.Publish();
  return result;
}

}  // namespace evpack::format
