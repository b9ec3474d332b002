#include "harness/observers/sidecar/log_tail.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/time.h"
#include "harness/system/process.h"

namespace evpack::harness {

LogTail::LogTail(const DockerEngine& engine, const std::string& container,
                 const ContainerFiles& files, const std::string& path) {
  if (!importers::squid::Among(path, "/dev/stdout /dev/fd/1 /proc/self/fd/1 /proc/1/fd/1")) {
    if (!path.starts_with('/')) Fail("`access_log` has a relative path; give the full one");
    file_ = files.OpenRegular(path);
    if (lseek(file_.get(), 0, SEEK_END) < 0) FailErrno("{}: cannot find its end", path);
    return;
  }
  // Unlike the engine's log, an attached stream is neither rotated nor left to a log driver.
  const std::string target = "/containers/" + container;
  framed_ =
      DockerEngine::At(engine.CallForObject("GET " + target + "/json"), "/Config/Tty") != true;
  output_ = engine.Send("POST " + target + "/attach?stream=1&stdout=1");
  if (output_->AwaitHead().status != 200) Fail("the engine refused to pass on its output");
}

std::string LogTail::Take() {
  if (output_) return TakeOutput();
  struct stat about {};
  if (fstat(file_.get(), &about) != 0 || about.st_size < lseek(file_.get(), 0, SEEK_CUR)) {
    Fail("its access log was cut short");
  }
  std::string bytes(size_t{64} << 10, '\0');
  bytes.resize(ReadSome(file_.get(), bytes.data(), bytes.size(), "its access log"));
  return bytes;
}

std::string LogTail::TakeOutput() {
  constexpr size_t kHeader = 8;
  output_ended_ = output_ended_ || !output_->TakeBody(frames_);
  if (!framed_) return std::exchange(frames_, "");
  std::string bytes;
  std::string_view rest = frames_;
  while (rest.size() >= kHeader) {
    size_t size = 0;
    for (const char byte : rest.substr(4, 4)) size = size << 8U | static_cast<uint8_t>(byte);
    if (rest.size() < kHeader + size) break;
    bytes += rest.substr(kHeader, size);
    rest.remove_prefix(kHeader + size);
  }
  frames_ = std::string(rest);
  if (output_ended_ && !frames_.empty()) Fail("its output broke off");
  return bytes;
}

bool LogTail::AwaitRest(int64_t until) const {
  if (!output_ || output_ended_) return false;
  if (!AwaitReadable(output_->fd(), until - MonoNow()) || MonoNow() > until) {
    Fail("the engine did not pass on the end of its output");
  }
  return true;
}

bool LogTail::IsWrittenBy(const SquidProcess& squid) const {
  if (!file_) return !output_ended_;
  struct stat ours {};
  if (fstat(file_.get(), &ours) != 0) return false;
  return std::ranges::any_of(squid.Descriptors(), [&](const auto& entry) {
    struct stat its {};
    const std::string name = fmt::format("fd/{}", entry.first);
    return entry.second.starts_with('/') &&
           fstatat(squid.server.folder.get(), name.c_str(), &its, 0) == 0 &&
           its.st_ino == ours.st_ino && its.st_dev == ours.st_dev;
  });
}

}  // namespace evpack::harness
