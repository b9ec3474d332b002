#include "harness/observers/credentials/reader.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <openssl/evp.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "harness/observers/outputs/content.h"
#include "harness/observers/outputs/git/index.h"

namespace evpack::harness::secrets {
namespace {

// So that many small files exhaust the reader too.
constexpr size_t kLeastCost = 4096;

Fd OpenStep(int folder, std::string_view path, int flags) {
  const open_how how{.flags = static_cast<uint64_t>(flags | O_CLOEXEC),
                     .resolve = RESOLVE_NO_SYMLINKS};
  const std::string name(path);
  return Fd(static_cast<int>(syscall(SYS_openat2, folder, name.c_str(), &how, sizeof how)));
}

// Empty if the library lacks that hash.
std::string BlobId(std::string_view bytes, const EVP_MD* hash) {
  const std::string blob = fmt::format("blob {}{}{}", bytes.size(), '\0', bytes);
  std::array<unsigned char, EVP_MAX_MD_SIZE> id{};
  unsigned size = 0;
  if (EVP_Digest(blob.data(), blob.size(), id.data(), &size, hash, nullptr) != 1) return "";
  return {id.begin(), id.begin() + size};
}

}  // namespace

Fd OpenWithoutLinks(std::string_view path, int flags) {
  Fd folder;
  while (path.size() >= PATH_MAX) {
    const size_t cut = path.rfind('/', PATH_MAX - 1);
    folder = OpenStep(folder ? folder.get() : AT_FDCWD, path.substr(0, cut), O_PATH);
    if (!folder) return folder;
    path.remove_prefix(cut + 1);
  }
  return OpenStep(folder ? folder.get() : AT_FDCWD, path, flags);
}

std::optional<std::string> Reader::Read(const Fd& file, size_t limit) {
  struct stat about {};
  if (fstat(file.get(), &about) != 0 || !S_ISREG(about.st_mode)) return std::nullopt;
  const auto size = static_cast<size_t>(about.st_size);
  if (size > limit || exhausted()) return std::nullopt;
  left_ -= std::min(left_, std::max(size, kLeastCost));
  try {
    return ReadFile(scanning::ProcPath(file), limit);
  } catch (const Error&) {
    return std::nullopt;
  }
}

void Reader::LoadIndex(const std::string& dot_git) {
  if (std::exchange(dot_git_, dot_git) == dot_git) return;
  blobs_.clear();
  std::filesystem::path folder = dot_git;
  // In a worktree or a submodule it is a file that names the folder.
  constexpr std::string_view kPointer = "gitdir:";
  const auto pointer = Read(OpenWithoutLinks(dot_git, O_PATH), PATH_MAX);
  if (pointer && pointer->starts_with(kPointer)) {
    folder = folder.parent_path() / Trim(std::string_view(*pointer).substr(kPointer.size()));
  }
  const auto index =
      Read(OpenWithoutLinks((folder / "index").native(), O_PATH), scanning::kLargestGitIndex);
  if (!index) return;
  for (const size_t id_size : {20, 32}) {
    const auto keep = [&](const scanning::Tracked& entry) { blobs_.emplace(entry.id); };
    if (scanning::ForEachInIndex(*index, id_size, keep)) return;
    blobs_.clear();
  }
}

bool Reader::IsTracked(const std::string& path, std::string_view bytes) {
  std::string folder = path.substr(0, PATH_MAX);
  do {
    if (folder.empty()) return false;
    folder.resize(folder.rfind('/'));
  } while (access((folder + "/.git").c_str(), F_OK) != 0);
  LoadIndex(folder + "/.git");
  if (blobs_.empty()) return false;
  const EVP_MD* hash = blobs_.begin()->size() == 20 ? EVP_sha1() : EVP_sha256();
  // Git may have changed the line ends as it checked the file out.
  std::string with_lf(bytes);
  std::erase(with_lf, '\r');
  return blobs_.contains(BlobId(bytes, hash)) || blobs_.contains(BlobId(with_lf, hash));
}

}  // namespace evpack::harness::secrets
