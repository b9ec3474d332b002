#include "review/inputs.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "format/receipt.h"

namespace evpack::review {
namespace {

class InputFinder {
 public:
  explicit InputFinder(bool any_evidence) : any_evidence_(any_evidence) {}

  void AddRoster(InputFile file) {
    const std::optional<FileId> id = IdOf(file.path);
    if (!id || rosters_.insert(*id).second) found_.rosters.push_back(OnlyOneDash(std::move(file)));
  }

  void AddPath(const std::string& path) {
    std::error_code ignored;
    if (path == "-" || !std::filesystem::is_directory(path, ignored)) return AddFile({path});
    std::vector<InputFile> below = Walk(path);
    std::ranges::sort(below, {}, &InputFile::path);
    const size_t before = found_.packs.size();
    for (InputFile& file : below) AddFile(std::move(file));
    if (any_evidence_ && !below.empty()) return;
    if (found_.packs.size() == before) found_.packs.push_back(Bad(path, "holds no .evpack file"));
  }

  InputFiles Take() { return std::move(found_); }

 private:
  using FileId = std::pair<dev_t, ino_t>;

  static std::optional<FileId> IdOf(const std::string& path) {
    struct stat status {};
    if (path == "-" || stat(path.c_str(), &status) != 0) return std::nullopt;
    return FileId(status.st_dev, status.st_ino);
  }

  static InputFile Bad(const std::string& path, const std::string& why) {
    return {path, Printable(path + ": " + why)};
  }

  static bool NamesRoster(const std::filesystem::path& path) {
    return Lower(path.filename().string()) == "roster";
  }

  static bool LeadsWithin(const std::filesystem::path& link, const std::filesystem::path& top) {
    std::error_code error;
    const std::filesystem::path way = std::filesystem::relative(link, top, error);
    return !error && !way.empty() && *way.begin() != "..";
  }

  // Opening a pipe or a device that merely lies in a folder could wait for ever.
  static InputFile Examine(const std::filesystem::directory_entry& entry) {
    std::error_code error;
    if (entry.is_regular_file(error)) return {entry.path().string()};
    return Bad(entry.path().string(), error ? "cannot open: " + error.message()
                                            : "is not a regular file; move it out of the folder");
  }

  bool IsWanted(const std::filesystem::path& path) const {
    const std::string name = Lower(path.filename().string());
    return name.ends_with(".evpack") || NamesRoster(path) ||
           (any_evidence_ && (name.ends_with(".drill") || name.ends_with(".docker-drill") ||
                              name.ends_with(".own-drill")));
  }

  std::vector<InputFile> Walk(const std::string& top) const {
    namespace fs = std::filesystem;
    std::vector<InputFile> files;
    for (std::vector<fs::path> folders = {top}; !folders.empty();) {
      const fs::path folder = std::move(folders.back());
      folders.pop_back();
      std::error_code error;
      for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
           entry.increment(error)) {
        std::error_code ignored;
        const fs::path& path = entry->path();
        if (!entry->is_symlink(ignored) && entry->is_directory(ignored)) {
          folders.push_back(path);
        } else if (entry->is_directory(ignored)) {
          if (LeadsWithin(path, top)) continue;
          files.push_back(Bad(path.string(),
                              "is a link to a folder elsewhere, which is not followed; remove it, "
                              "or give the folders one by one"));
        } else if (IsWanted(path)) {
          files.push_back(Examine(*entry));
        }
      }
      if (error) files.push_back(Bad(folder.string(), "cannot list it: " + error.message()));
    }
    return files;
  }

  void AddFile(InputFile file) {
    if (NamesRoster(file.path)) return AddRoster(std::move(file));
    const std::optional<FileId> id = rosters_.empty() ? std::nullopt : IdOf(file.path);
    if (!id || !rosters_.contains(*id)) found_.packs.push_back(OnlyOneDash(std::move(file)));
  }

  InputFile OnlyOneDash(InputFile file) {
    if (file.path != "-" || !std::exchange(reads_input_, true)) return file;
    return Bad("-", "standard input can be read only once; give `-` once");
  }

  bool any_evidence_;
  InputFiles found_;
  std::set<FileId> rosters_;
  bool reads_input_ = false;
};

}  // namespace

InputFiles FindInputs(const std::vector<std::string>& paths,
                      const std::vector<std::string>& rosters) {
  InputFinder finder(/*any_evidence=*/false);
  for (const std::string& path : rosters) finder.AddRoster({path});
  for (const std::string& path : paths) finder.AddPath(path);
  return finder.Take();
}

InputFiles FindEvidence(const std::vector<std::string>& paths) {
  InputFinder finder(/*any_evidence=*/true);
  for (const std::string& path : paths) finder.AddPath(path);
  return finder.Take();
}

std::optional<Inclusion> ReadReceipt(const InputFile& file, const Policy& policy) {
  std::string path = file.receipt;
  if (path.empty()) {
    path = file.path + std::string(format::kReceiptSuffix);
    struct stat status {};
    if (file.path == "-" || lstat(path.c_str(), &status) != 0) return std::nullopt;
    // Opening a pipe that merely lies there could wait for ever.
    if (stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
      Fail("{}: is not a regular file, so it is no receipt; move it away", path);
    }
  }
  return JudgeReceipt(format::Receipt::Decode(ReadFile(path, format::kMaxReceipt), path), policy);
}

}  // namespace evpack::review
