#include "cli/packverify/destination.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "format/frames.h"
#include "format/keys.h"
#include "format/receipt.h"

namespace evpack::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t kBufferSize = size_t{64} << 10U;

bool IsSame(const struct stat& one, const struct stat& other) {
  return one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

[[noreturn]] void Refuse(const std::string& path, std::string_view why) {
  Fail("--report: {} {}; choose another file", Printable(path), why);
}

// By its name too, since the next look through its folder would take the report for evidence.
void RefuseEvidenceName(const std::string& path) {
  const std::string name = Lower(fs::path(path).filename().string());
  if (name.ends_with(".evpack") || name.ends_with(format::kReceiptSuffix) || name == "roster")
    Refuse(path, "is named like evidence");
}

void RefusePreciousContent(const std::string& path) {
  std::array<char, 256> buffer;
  const std::string_view start(
      buffer.data(), ReadSome(OpenToRead(path).get(), buffer.data(), buffer.size(), path));
  if (start.starts_with(format::kMagic)) Refuse(path, "is a pack, which is never overwritten");
  if (format::HoldsSecretKey(start)) Refuse(path, "holds a secret key");
}

void CheckExisting(const std::string& path, const struct stat& file,
                   const std::vector<std::string_view>& inputs) {
  if (S_ISDIR(file.st_mode)) Refuse(path, "is a folder");
  struct stat other {};
  if (fstat(STDOUT_FILENO, &other) == 0 && IsSame(file, other))
    Refuse(path, "is standard output, which --format is for");
  for (const std::string_view input : inputs) {
    const int failed =
        input == "-" ? fstat(STDIN_FILENO, &other) : stat(std::string(input).c_str(), &other);
    if (failed == 0 && IsSame(file, other)) Refuse(path, "is also an input");
  }
  if (!S_ISREG(file.st_mode)) return;
  if (fstat(STDERR_FILENO, &other) == 0 && IsSame(file, other)) Refuse(path, "is standard error");
  if (file.st_nlink > 1) Refuse(path, "has other hard links, which would keep the old report");
  RefusePreciousContent(path);
}

}  // namespace

Destination::Destination() : name_("standard output"), fd_(STDOUT_FILENO) {
  // If it is closed, the next file to be opened would take its place.
  if (fcntl(fd_, F_GETFD) < 0) FailErrno("{}: cannot write", name_);
}

Destination::Destination(const std::string& path) : name_(path) {
  using Mode = format::DraftFile::Mode;
  struct stat file {};
  const bool exists = stat(path.c_str(), &file) == 0;
  if (!exists || S_ISREG(file.st_mode)) {
    draft_.emplace(path, exists ? Mode::kReplace : Mode::kCreate);
    return;
  }
  opened_.Reset(open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY));
  if (!opened_) FailErrno("{}: cannot open", path);
  fd_ = opened_.get();
}

void Destination::Write(std::string_view text) {
  if (buffer_.size() >= kBufferSize) Flush();
  buffer_ += text;
}

void Destination::Flush() {
  if (draft_) {
    draft_->Write(buffer_);
  } else {
    WriteAll(fd_, buffer_, name_);
  }
  buffer_.clear();
}

void Destination::Publish() {
  if (draft_) draft_->Publish();
}

void CheckReportPaths(const std::vector<std::string>& paths,
                      const std::vector<std::string_view>& inputs) {
  std::set<fs::path> taken;
  for (const std::string& path : paths) {
    if (path == "-") Refuse(path, "is standard output, which --format is for");
    struct stat file {};
    if (stat(path.c_str(), &file) == 0) {
      if (S_ISCHR(file.st_mode)) continue;
      CheckExisting(path, file, inputs);
    } else if (lstat(path.c_str(), &file) == 0) {
      Refuse(path, "is a link that leads nowhere");
    }
    RefuseEvidenceName(path);
    std::error_code error;
    const fs::path resolved = fs::weakly_canonical(fs::absolute(path), error);
    if (!error && !taken.insert(resolved).second) Refuse(path, "is named for two reports");
  }
}

}  // namespace evpack::cli
