#include "harness/folder/drills.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "base/time.h"

namespace evpack::harness {
namespace {

constexpr size_t kLargestDrill = size_t{16} << 20;

// The names sort by time. One that would not come last is put behind the time that it must follow.
std::string NameAfter(const std::string& latest) {
  const int64_t now = WallNow();
  std::string time = FormatTime(now);
  std::erase_if(time, [](char c) { return c == ':' || c == '-'; });
  time += fmt::format("-{:09}", now % kSecond);
  std::string before;
  for (const std::string_view part : Split(latest, '_')) {
    if (before + time <= latest) before.append(part).append("_");
  }
  return before + time;
}

}  // namespace

std::string SaveDrill(const Folder& folder, std::string_view extension, const std::string& bytes) {
  std::filesystem::create_directories(folder.Path("drills"));
  const std::vector<std::string> others = DrillPaths(folder, extension);
  const std::string name =
      NameAfter(others.empty() ? "" : std::filesystem::path(others.front()).stem().native());
  std::string path = folder.Path(fmt::format("drills/{}{}", name, extension));
  // A run that starts meanwhile sees a whole file or none.
  WriteNewFile(path + ".new", bytes);
  std::filesystem::rename(path + ".new", path);
  return path;
}

std::vector<std::string> DrillPaths(const Folder& folder, std::string_view extension) {
  std::vector<std::string> paths = folder.FilesIn("drills", extension);
  std::ranges::reverse(paths);
  return paths;
}

SignedStream ReadDrill(const std::string& path) {
  SignedStream drill = SignedStream::Parse(ReadFile(path, kLargestDrill), path);
  if (!drill.header.standalone || !drill.Find(v1::Record::kDrill).has_drill())
    Fail("{}: is not a drill", path);
  return drill;
}

}  // namespace evpack::harness
