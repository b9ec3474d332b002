#include "harness/recorder/pinned_streams.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "format/reader.h"
#include "harness/folder/supervisor.h"

namespace evpack::harness {
namespace {

// Above the ids that a caller may use.
constexpr uint32_t kSourceOfPins = 1'000'000'000;
constexpr size_t kPinnedCopyPiece = size_t{256} << 10;

// Copies the very bytes that were checked, so the file may change or go afterwards.
class SealedStreamCopier : public format::PackVisitor {
 public:
  SealedStreamCopier(const std::string& name, const std::string& run_id, format::DraftFile& copy)
      : name_(name), run_id_(run_id), copy_(copy) {}

  bool OnStream(const format::StreamHeader& header) override {
    if (!header.standalone && header.id != run_id_) {
      Fail("{}: its stream `{}` is of the run {}; write it with this run's id, {}, or standalone",
           name_, header.name, Hex(header.id), Hex(run_id_));
    }
    last.emplace_back();
    return true;
  }
  void OnRecord(uint64_t /*index*/, const v1::Record* /*record*/) override {}
  void OnPart(format::Kind /*kind*/, std::string_view stored) override { copy_.Write(stored); }
  void OnCheckpoint(const format::Checkpoint& checkpoint, uint64_t /*records*/) override {
    last.back() = checkpoint;
  }
  void OnEnd(const format::Ending& ending) override {
    if (ending.state == format::Ending::State::kSealed) return;
    const bool open = ending.state == format::Ending::State::kUnfinished;
    Fail("{}: {}; {}", name_, ending.problem,
         open ? "seal it first, or pin its checkpoint" : "pin a whole copy of it");
  }

  // Of each stream.
  std::vector<format::Checkpoint> last;

 private:
  const std::string& name_;
  const std::string& run_id_;
  format::DraftFile& copy_;
};

}  // namespace

PinnedStreams::PinnedStreams(Writer& writer, const std::string& path, StreamOptions options)
    : writer_(writer),
      path_(path),
      options_(std::move(options)),
      file_(open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC)) {}

std::vector<v1::Pin> PinnedStreams::PinFile(const std::string& path) {
  const std::string name = Printable(path);
  if (!file_) Fail("{}: cannot be opened again to take a copy of {}", Printable(path_), name);
  if (path.find('\0') != path.npos) Fail("{}: a path cannot hold a NUL byte", name);
  // A named pipe would keep us waiting.
  const Fd file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  struct stat about {};
  if (!file || fstat(file.get(), &about) != 0) FailErrno("{}: cannot open", name);
  if (!S_ISREG(about.st_mode)) Fail("{}: is not a file; name one drill or other stream", name);
  auto copy = std::make_unique<format::DraftFile>(std::filesystem::absolute(path_).parent_path(),
                                                  format::DraftFile::Mode::kUnnamed);
  SealedStreamCopier copier(name, options_.run_id, *copy);
  format::ReadPack(file.get(), name, copier);
  std::map<std::string, format::Checkpoint> copied = copied_;
  for (const format::Checkpoint& checkpoint : copier.last) {
    CheckPinnable(name, checkpoint.origin);
    if (copied.emplace(checkpoint.origin, checkpoint).first->second != checkpoint) {
      Fail("{}: {} has two histories; give each stream its own name", name, checkpoint.origin);
    }
  }
  if (copied.size() > copied_.size()) copies_.push_back(std::move(copy));
  copied_ = std::move(copied);
  std::vector<v1::Pin> pins;
  pins.reserve(copier.last.size());
  for (const format::Checkpoint& checkpoint : copier.last) pins.push_back(Cite(checkpoint));
  return pins;
}

v1::Pin PinnedStreams::PinNote(std::string_view note) {
  const std::vector<std::string_view> lines = Split(note, '\n');
  const auto checkpoint =
      lines.size() < 3 ? std::nullopt : format::ParseCheckpoint(lines[0], lines[1], lines[2]);
  if (!checkpoint || !checkpoint->origin.starts_with("evpack/")) {
    Fail("`pin.note` is not a checkpoint; give the `note` of one as it came");
  }
  CheckPinnable("`pin.note`", checkpoint->origin);
  return Cite(*checkpoint);
}

void PinnedStreams::CheckPinnable(const std::string& name, const std::string& origin) const {
  if (options_.standalone) Fail("{}: a standalone stream pins nothing; pin it in the run's", name);
  if (origin == writer_.Pin().origin()) {
    Fail("{}: has this stream's own name, `{}`; give each stream its own", name, options_.name);
  }
}

v1::Pin PinnedStreams::Cite(const format::Checkpoint& checkpoint) {
  if (!std::exchange(declared_, true)) {
    v1::Source source = OutsideSource("pins", {});
    source.set_id(kSourceOfPins);
    source.set_clock(MonoClockName());
    writer_.Append(kSourceOfPins, source);
  }
  v1::Pin pin;
  pin.set_origin(checkpoint.origin);
  pin.set_size(checkpoint.size);
  pin.set_root(checkpoint.root);
  writer_.Append(kSourceOfPins, pin);
  return pin;
}

void PinnedStreams::EndSource() {
  if (declared_) writer_.Append(kSourceOfPins, Dropped(0));
}

void PinnedStreams::AppendCopies() {
  if (copies_.empty()) return;
  std::string piece(kPinnedCopyPiece, '\0');
  for (const auto& copy : std::exchange(copies_, {})) {
    const int from = copy->Rewind();
    while (const size_t got = ReadSome(from, piece.data(), piece.size(), path_)) {
      WriteAll(file_.get(), {piece.data(), got}, path_);
    }
  }
  if (fsync(file_.get()) != 0) FailErrno("{}: cannot sync", path_);
}

}  // namespace evpack::harness
