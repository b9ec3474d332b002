#include "harness/runtimes/docker/copy.h"

#include <numeric>

#include "base/error.h"
#include "base/text.h"

namespace evpack::harness {
namespace {

constexpr size_t kTarBlock = 512;
constexpr size_t kLongestTarName = 100;

std::string TarEntry(const OwnFile& file, std::string_view mode) {
  if (file.path.size() > kLongestTarName) Fail("{}: the path is too long", Printable(file.path));
  std::string tar(kTarBlock, '\0');
  const auto put = [&](size_t at, std::string_view field) { tar.replace(at, field.size(), field); };
  put(0, std::string_view(file.path).substr(1));
  put(100, mode);
  put(124, fmt::format("{:011o}", file.content.size()));
  put(148, "        ");  // The checksum counts as spaces.
  put(156, "0");
  const auto add = [](unsigned sum, char byte) { return sum + static_cast<unsigned char>(byte); };
  put(148, fmt::format("{:07o}", std::accumulate(tar.begin(), tar.end(), 0U, add)));
  tar += file.content;
  tar.resize((tar.size() + kTarBlock - 1) / kTarBlock * kTarBlock);
  return tar;
}

}  // namespace

void CopyInto(const DockerEngine& engine, const std::string& id, const std::vector<OwnFile>& files,
              const std::vector<std::string>& marks) {
  std::string tar;
  for (const OwnFile& file : files) tar += TarEntry(file, file.executable ? "0000755" : "0000644");
  for (const std::string& path : marks) tar += TarEntry({path}, "0000666");
  tar.append(2 * kTarBlock, '\0');
  engine.Call(fmt::format("PUT /containers/{}/archive?path=/", id), tar, "application/x-tar");
}

}  // namespace evpack::harness
