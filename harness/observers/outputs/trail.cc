#include "harness/observers/outputs/trail.h"

#include <cstdlib>
#include <filesystem>

#include "harness/observers/outputs/content.h"
#include "rules/paths.h"

namespace evpack::harness::scanning {
namespace {

constexpr size_t kMostSteps = 1'000'000;
constexpr size_t kLargestScript = size_t{1} << 20;

}  // namespace

mode_t ModeAt(const std::string& path) {
  struct stat about {};
  if (lstat(path.c_str(), &about) == 0) return about.st_mode;
  return errno == EACCES ? S_IFREG | 0700 : 0;
}

std::vector<std::string> NamesIn(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator at(folder, error), end; !error && at != end;
       at.increment(error)) {
    names.push_back(at->path().filename());
  }
  return names;
}

Trail::Trail(const Layout& layout) : layout_(layout) {
  const char* home = std::getenv("HOME");
  home_ = FollowLinks("/", home != nullptr ? home : "/");
}

bool Trail::Step() { return ++steps_ <= kMostSteps; }

std::string Trail::Resolve(const std::string& from, std::string_view path,
                           std::vector<std::string>* links) const {
  const bool at_home = path.starts_with("~/");
  return FollowLinks(at_home ? home_ : from, path.substr(at_home ? 2 : 0), links);
}

std::string Trail::Reach(const std::string& from, std::string_view path, const Trigger& trigger) {
  std::vector<std::string> links;
  std::string end = Resolve(from, path, &links);
  for (const std::string& link : links) Add(link, trigger);
  Add(end, trigger);
  return end;
}

// Only what is in the trees is ours to unlock.
std::optional<std::string> Trail::Read(const std::string& path, size_t limit) const {
  return ReadRegular(path, limit, layout_.RootOf(path).empty() ? Locks::kRespect : Locks::kLift);
}

void Trail::FollowFile(const std::string& from, std::string_view name, const std::string& by,
                       const std::string& base, size_t depth) {
  const std::string path = Reach(from, name, {Trigger::kRun, by});
  if (!S_ISDIR(ModeAt(path))) return FollowScript(path, by, base, depth + 1);
  if (depth > kMostHandOvers || !Step() || !followed_.emplace(path, base).second) return;
  Add(path, {Trigger::kRun, by, "*"});
  for (const std::string& entry : NamesIn(path)) FollowFile(path, entry, by, base, depth + 1);
}

void Trail::FollowScript(const std::string& path, const std::string& by, const std::string& base,
                         size_t depth) {
  if (depth > kMostHandOvers || !Step() || !followed_.emplace(path, base).second) return;
  // Out there, only what a listed file names directly is worth the reading.
  if (depth > 1 && layout_.RootOf(path).empty()) return;
  const std::string text = Read(path, kLargestScript).value_or("");
  if (text.find('\0') != text.npos) return;
  FollowText(text, ParentOf(path), by, base, depth);
  // Python looks for each module beside the script first.
  if (path == by && text.starts_with("#!") && text.find("python") < text.find('\n'))
    Add(ParentOf(path), {Trigger::kRun, by, "*.py"});
}

void Trail::FollowText(std::string_view text, const std::string& beside, const std::string& by,
                       const std::string& base, size_t depth) {
  for (const std::string_view pattern : ManagedFiles(text)) {
    Add(base, {Trigger::kRun, by, std::string(pattern)});
    for (const auto& [from, name] : Readings(std::string(pattern), {base})) {
      if (ModeAt(Resolve(from, name)) != 0) FollowFile(from, name, by, base, depth);
    }
  }
  std::set<std::string> folders{base, beside};
  for (const Mention& mention : MentionsIn(text)) {
    for (const auto& [from, name] : Readings(mention.path, folders)) {
      const std::string path = Resolve(from, name);
      if (mention.how != Mention::kEntered) {
        if (IsRun(path, mention)) FollowFile(from, name, by, base, depth);
      } else if (!layout_.RootOf(path).empty() && S_ISDIR(ModeAt(path))) {
        folders.insert(path);
      }
    }
  }
}

std::set<std::pair<std::string, std::string>> Trail::Readings(
    const std::string& written, const std::set<std::string>& folders) {
  // What started with a variable may be below any of the folders.
  std::set<std::pair<std::string, std::string>> readings{{*folders.begin(), written}};
  for (const std::string& folder : folders) {
    if (Step()) readings.emplace(folder, written.starts_with('/') ? "." + written : written);
  }
  const std::string_view pattern = LastName(written);
  if (pattern.find('*') == pattern.npos) return readings;
  std::set<std::pair<std::string, std::string>> matches;
  for (const auto& [from, name] : readings) {
    const std::string start = name.substr(0, name.size() - pattern.size());
    for (const std::string& entry : NamesIn(Resolve(from, start))) {
      if (Step() && rules::MatchesGlob(entry, pattern)) matches.emplace(from, start + entry);
    }
  }
  return matches;
}

bool Trail::IsRun(const std::string& path, const Mention& mention) const {
  const bool interpreted = mention.how == Mention::kInterpreted;
  const mode_t mode = ModeAt(path);
  if (layout_.RootOf(path).empty()) return interpreted && S_ISREG(mode);
  if (!S_ISDIR(mode))
    return interpreted || (mode & 0111) != 0 || (mode != 0 && path.ends_with(".sh"));
  return path.ends_with(".d") || (interpreted && ModeAt(path + "/.git") == 0);
}

}  // namespace evpack::harness::scanning
