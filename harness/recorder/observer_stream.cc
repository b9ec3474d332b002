#include "harness/recorder/observer_stream.h"

#include <fcntl.h>
#include <unistd.h>

#include <vector>

#include "base/error.h"
#include "base/text.h"

namespace evpack::harness {

ObserverStream::ObserverStream(const std::string& pack, const Key& key, const std::string& run_id)
    : path_(PathBeside(pack)),
      file_(open(path_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666)) {
  if (!file_ && errno == EEXIST) {
    Fail("{}: already exists, and evidence is never overwritten; choose another name with -o",
         Printable(path_));
  }
  if (!file_) FailErrno("{}: cannot create", Printable(path_));
  try {
    writer_.emplace(file_.get(), key, StreamOptions{kProxyStream, run_id});
  } catch (...) {
    unlink(path_.c_str());
    throw;
  }
}

ObserverStream::~ObserverStream() {
  if (!kept_) unlink(path_.c_str());
}

void ObserverStream::MoveInto(const Fd& pack, const std::string& pack_name) {
  if (lseek(file_.get(), 0, SEEK_SET) != 0) FailErrno("{}: cannot rewind", Printable(path_));
  std::vector<char> buffer(size_t{1} << 20);
  while (const size_t got = ReadSome(file_.get(), buffer.data(), buffer.size(), path_)) {
    WriteAll(pack.get(), {buffer.data(), got}, pack_name);
  }
  if (fsync(pack.get()) != 0) FailErrno("{}: cannot write", pack_name);
  unlink(path_.c_str());
}

}  // namespace evpack::harness
