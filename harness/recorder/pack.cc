#include "harness/recorder/pack.h"

#include <algorithm>

#include "base/error.h"
#include "base/time.h"
#include "rules/persistence.h"

namespace evpack::harness {
namespace {

// The room for a pack's end. The most holds about 50,000 changed files; a small disk spares less.
constexpr int64_t kMostRoom = int64_t{2} << 20;
constexpr int64_t kLeastRoom = int64_t{128} << 10;
// Records are counted at their full size until a flush shows what they compress to.
constexpr int64_t kWorthAFlush = int64_t{16} << 10;
constexpr int64_t kMostUnflushed = int64_t{8} << 20;

// How much of the room a record must leave to those that matter more. The agent decides how many
// there are of all but the last sort.
int64_t ReserveFor(const v1::Record& record, int64_t room) {
  switch (record.body_case()) {
    case v1::Record::kFileChange:
      return rules::ListingOf(record.file_change()).runs > rules::Runs::kOnBuild ? room / 4
                                                                                 : room / 2;
    case v1::Record::kRequest:
    case v1::Record::kFileWrite:
    case v1::Record::kProcess:
    case v1::Record::kPrivilegeAttempt:
    case v1::Record::kModelCall:
    case v1::Record::kToolCall:
    case v1::Record::kToolEffect:
    case v1::Record::kMessage:
    case v1::Record::kSpend:
      return room / 2;
    case v1::Record::kArtifact:
    case v1::Record::kInventory:
    case v1::Record::kCredential:
      return room * 3 / 8;
    default:
      return 0;
  }
}

}  // namespace

Pack::Pack(const StreamFile::Place& place, const std::vector<Stream>& streams,
           std::string_view earlier) {
  for (const auto& [key, options] : streams) {
    if (files_.empty()) {
      files_.emplace_back(place, key, options, earlier);
    } else {
      files_.emplace_back(StreamFile::Place{PathBeside(place.path, options.name),
                                            PathBeside(place.name, options.name)},
                          key, options, "");
    }
  }
  room_ = std::clamp(file().FreeOnDisk() / 8, kLeastRoom, kMostRoom);
  for (size_t stream = 0; stream < files_.size(); ++stream) {
    if (Grow(stream, 0)) continue;
    Fail("{}: the disk has no room for a pack; make some, or choose another place with -o",
         place.name);
  }
}

void Pack::Keep() {
  for (StreamFile& file : files_) file.Keep(true);
}

int64_t Pack::Owed(size_t stream) const {
  int64_t owed = 0;
  for (size_t other = 1; stream == 0 && other < files_.size(); ++other) {
    owed += files_[other].size();
  }
  return owed;
}

bool Pack::Fits(size_t stream, int64_t bytes, int64_t reserve) const {
  return files_[0].room() - Owed(0) - bytes >= reserve && files_[stream].room() - bytes >= reserve;
}

bool Pack::Grow(size_t stream, int64_t bytes) {
  const int64_t wanted = bytes + room_ + room_ / 8;
  return files_[0].MakeRoom(wanted + Owed(0)) && files_[stream].MakeRoom(wanted);
}

bool Pack::Admits(size_t stream, int64_t bytes, int64_t reserve) {
  if (Fits(stream, bytes, room_) || Grow(stream, bytes)) return true;
  if (cramped_ && Fits(stream, bytes, reserve)) return true;
  if (files_[0].unflushed() + files_[stream].unflushed() >= kWorthAFlush) Flush();
  if (Fits(stream, bytes, room_) || Grow(stream, bytes)) return true;
  cramped_ = true;
  return reserve == 0 || Fits(stream, bytes, reserve);
}

void Pack::Append(size_t stream, const v1::Record& record, int64_t bytes) {
  StreamFile& file = files_[stream];
  if (Fits(stream, bytes, room_) || Admits(stream, bytes, ReserveFor(record, room_))) {
    file.Write(bytes, [&](Writer& writer) { writer.Append(record); });
  } else if (gaps_.emplace(stream, record.source_id()).second) {
    v1::Record gap = record;
    gap.mutable_gap()->set_reason("the disk was full, so records were left out");
    Append(stream, gap, static_cast<int64_t>(gap.ByteSizeLong()));
  }
  if (file.unflushed() > kMostUnflushed) file.Flush();
}

// No verdict depends on one, so one that has no room is left out.
void Pack::Attach(const std::string& name, const std::string& content) {
  const auto bytes = static_cast<int64_t>(name.size() + content.size()) + kWorthAFlush;
  if (!Admits(0, bytes, room_ / 2)) return;
  files_[0].Write(bytes, [&](Writer& writer) { writer.Attach(name, content); });
}

bool Pack::Flush() {
  bool any = false;
  // The first goes last, so that its checkpoint tells of no more than the others have on disk.
  for (auto file = files_.rbegin(); file != files_.rend(); ++file) {
    if (file->unflushed() == 0 && !untouched_) continue;
    file->Flush();
    any = true;
  }
  untouched_ = false;
  return any;
}

bool Pack::Cramped(bool look) {
  // A file system refuses writes a little before its last block is gone.
  cramped_ = cramped_ || (look && file().DiskIsFull(room_ / 2));
  return cramped_;
}

std::vector<v1::Pin> Pack::SealOthers() {
  std::vector<v1::Pin> pins;
  for (size_t other = 1; other < files_.size(); ++other) {
    files_[other].Seal(WallNow());
    pins.push_back(files_[other].writer().Pin());
  }
  return pins;
}

void Pack::Seal(int64_t wall_ns, std::string_view later) {
  StreamFile& first = files_.front();
  first.Seal(wall_ns);
  for (size_t other = 1; other < files_.size(); ++other) first.Extend(files_[other]);
  first.Extend(later);
  first.Close();
  while (files_.size() > 1) {
    files_.back().Keep(false);
    files_.pop_back();
  }
}

}  // namespace evpack::harness
