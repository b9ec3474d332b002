#include "harness/recorder/stream_file.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <vector>

#include "base/error.h"
#include "harness/system/process.h"

namespace evpack::harness {
namespace {

constexpr int64_t kEndlessRoom = INT64_MAX / 2;

bool OutOfSpace() { return errno == ENOSPC || errno == EDQUOT; }

int64_t PositionIn(const Fd& file) { return lseek(file.get(), 0, SEEK_CUR); }

std::string FolderOf(const std::string& path) { return std::filesystem::path(path).parent_path(); }

}  // namespace

StreamFile::StreamFile(Place place, const Key& key, const StreamOptions& options,
                       std::string_view earlier)
    : place_(std::move(place)), file_(MemoryFile()) {
  WriteAll(file_.get(), earlier, place_.name);
  writer_.emplace(file_.get(), key, options);
  flushed_ = PositionIn(file_);
  if (place_.path.empty()) {
    held_ = kEndlessRoom;
    return;
  }
  const std::string start = Bytes();
  const Fd named(open(place_.path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!named && errno == EEXIST) {
    Fail("{}: already exists, and evidence is never overwritten; choose another name with -o",
         place_.name);
  }
  if (!named) FailErrno("{}: cannot create", place_.name);
  try {
    WriteAll(named.get(), start, place_.name);
    // The writer goes on in the real file.
    if (dup3(named.get(), file_.get(), O_CLOEXEC) < 0) FailErrno("{}: cannot write", place_.name);
  } catch (const Error& error) {
    unlink(place_.path.c_str());
    Fail("{}; make room there, or choose another place with -o", error.what());
  }
}

StreamFile::~StreamFile() {
  if (place_.path.empty()) return;
  if (kept_) {
    GiveBackRoom();
  } else {
    unlink(place_.path.c_str());
  }
}

void StreamFile::Write(int64_t bytes, const std::function<void(Writer&)>& step) {
  unflushed_ += bytes;
  try {
    step(*writer_);
  } catch (const std::runtime_error& error) {
    // The writer knows the file by its number alone.
    const std::string number = fmt::format("file descriptor {}", file_.get());
    std::string_view why = error.what();
    if (!why.starts_with(number)) Fail("{}: {}", place_.name, why);
    Fail("{}{}", place_.name, why.substr(number.size()));
  }
}

void StreamFile::Flush() {
  Write(0, [](Writer& writer) { writer.Flush(); });
  flushed_ = PositionIn(file_);
  unflushed_ = 0;
}

void StreamFile::Seal(int64_t wall_ns) {
  Write(0, [&](Writer& writer) { writer.Seal(wall_ns); });
}

void StreamFile::Extend(std::string_view bytes) { WriteAll(file_.get(), bytes, place_.name); }

void StreamFile::Extend(const StreamFile& other) {
  const std::string& name = other.place_.name;
  if (lseek(other.file_.get(), 0, SEEK_SET) != 0) FailErrno("{}: cannot rewind", name);
  std::vector<char> buffer(size_t{1} << 20);
  while (const size_t got = ReadSome(other.file_.get(), buffer.data(), buffer.size(), name)) {
    Extend({buffer.data(), got});
  }
}

void StreamFile::Close() {
  if (place_.path.empty()) return;
  if (fsync(file_.get()) != 0) FailErrno("{}: cannot write", place_.name);
  TryToSyncFolder(FolderOf(place_.path));
}

std::string StreamFile::Bytes() const { return Reread(file_, place_.name); }

bool StreamFile::MakeRoom(int64_t bytes) {
  if (room() >= bytes) return true;
  if (fallocate(file_.get(), FALLOC_FL_KEEP_SIZE, held_, size() + bytes - held_) == 0) {
    held_ = size() + bytes;
  } else if (OutOfSpace()) {
    return false;
  } else if (errno != EINTR) {
    held_ = kEndlessRoom;
  }
  return true;
}

int64_t StreamFile::FreeOnDisk() const {
  struct statvfs disk {};
  if (place_.path.empty() || fstatvfs(file_.get(), &disk) != 0) return kEndlessRoom;
  return static_cast<int64_t>(std::min<uint64_t>(disk.f_bavail * disk.f_frsize, kEndlessRoom));
}

// The count of free blocks leaves out those that are kept for root, so a low one is put to the
// test.
bool StreamFile::DiskIsFull(int64_t least) const {
  if (FreeOnDisk() >= least) return false;
  const Fd trial(open(FolderOf(place_.path).c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600));
  return (!trial || fallocate(trial.get(), 0, 0, least) != 0) && OutOfSpace();
}

// Cutting a file to its own length frees what lies past its end.
void StreamFile::GiveBackRoom() {
  [[maybe_unused]] const int cut = ftruncate(file_.get(), lseek(file_.get(), 0, SEEK_END));
}

}  // namespace evpack::harness
