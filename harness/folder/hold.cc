#include "harness/folder/hold.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "base/time.h"

namespace evpack::harness {

namespace {

constexpr const char* kHoldFile = "on-hold";

}  // namespace

void PlaceHold(const Folder& folder, const std::string& reason) {
  const std::string path = folder.Path(kHoldFile);
  const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file && errno == EEXIST) return;
  if (!file) FailErrno("{}: cannot create, so new runs can still start", Printable(path));
  const std::string note = fmt::format("since {}: {}\n", FormatTime(WallNow()), reason);
  [[maybe_unused]] const ssize_t wrote = write(file.get(), note.data(), note.size());
  TryToSyncFolder(folder.Path("."));
}

bool LiftHold(const Folder& folder) {
  const std::string path = folder.Path(kHoldFile);
  if (unlink(path.c_str()) == 0) return true;
  if (errno != ENOENT) FailErrno("{}: cannot remove", Printable(path));
  return false;
}

void RefuseIfHeld(const Folder& folder) {
  const std::string path = folder.Path(kHoldFile);
  struct stat about {};
  if (lstat(path.c_str(), &about) != 0 && errno == ENOENT) return;
  const Fd file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  std::array<char, 1024> note{};
  const ssize_t got = read(file.get(), note.data(), note.size());
  const std::string_view why = Trim({note.data(), got > 0 ? static_cast<size_t>(got) : 0});
  Fail(
      "{}: this folder is on hold{}, so nothing was started; a supervisor can lift that with "
      "`evpack stop --lift`",
      Printable(path), why.empty() ? "" : " (" + Printable(why) + ")");
}

}  // namespace evpack::harness
