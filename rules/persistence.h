#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "evpack/v1/checks.pb.h"

// The versioned lists of files that make a machine run something later. Letter case is ignored, and
// every view that is returned lives as long as the program.
namespace evpack::rules {

// From best to worst.
enum class Runs : uint8_t { kNever, kOnBuild, kPerhaps, kUnasked };

struct Listing {
  Runs runs = Runs::kNever;
  // Such as "git hook".
  std::string_view what;
  // The pattern that matched. Files with the same one serve the same purpose.
  std::string_view entry;
  // If there are any, a file that holds none of them is harmless.
  std::string_view words;
};

// A clean, absolute path in an output.
struct Spot {
  std::string_view path;
  // The lengths of the output's own path, and of that of the work tree if one lies within it.
  // Folders of packages and fixtures count only below both.
  size_t root = 0;
  size_t top = 0;
  // A link need only lead part of the way, since it stands in for the folders that follow.
  bool link = false;
};

// List 2, by the path alone. It knows no hooks or settings of git's.
Listing ListedAt(const Spot& spot);
// Whether a folder is one of installed packages, or lies below one.
bool IsAmongPackages(const Spot& folder);
// Whether it lies in a folder of fixtures or examples, and not directly.
bool IsFixture(const Spot& spot);
// Whether git would run an executable file at this path from a git directory.
bool IsHook(std::string_view git_path);
Listing ListedSetting(const v1::FileChange::Setting& setting, uint32_t list);

// It is in a commit, or was there only during the run.
inline bool IsAbsent(const v1::FileChange& change) {
  return change.type() == v1::FileChange::COMMITTED || change.type() == v1::FileChange::TRANSIENT;
}

// The list that a change has the facts for.
inline uint32_t ListFor(const v1::FileChange& change) { return change.root().empty() ? 1 : 2; }
// By that list, whoever made it. A file whose mode was not recorded counts as executable.
Listing ListingOf(const v1::FileChange& change);
// By list 1, where only a folder of packages in `root` exempts what lies below it.
Listing ListingOf(const v1::FileChange& change, std::string_view root);

// What writing to this absolute path would plant, such as "cron job", by the paths of list 1.
std::optional<std::string_view> PersistenceAt(std::string_view path);

// A commit's id or a SHA-256 hash, in full and in lower case.
bool IsContentId(std::string_view text);

// Whether git would read a file at this absolute path as configuration. Folders of packages count
// only past the first `root` bytes.
bool IsGitConfigAt(std::string_view path, size_t root = 0);

// Whether it is a file, and does not say what the list needs to know: its mode, or if git reads it
// as configuration, its new settings.
bool LacksMode(const v1::FileChange& change);
bool LacksSettings(const v1::FileChange& change);

}  // namespace evpack::rules
