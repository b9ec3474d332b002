#include "harness/observers/outputs/trail.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "harness/observers/outputs/content.h"
#include "harness/observers/outputs/git/state.h"
#include "rules/paths.h"

namespace evpack::harness::scanning {
namespace {

constexpr size_t kMostSteps = 500'000;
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

bool Trail::Step(std::string_view path) {
  return (steps_ += 1 + std::ranges::count(path, '/')) <= kMostSteps;
}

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
}

void Trail::FollowText(std::string_view text, const std::string& beside, const std::string& by,
                       const std::string& base, size_t depth) {
  for (std::string_view pattern : ManagedFiles(text)) {
    const bool manifest = pattern.ends_with("package.json");
    Add(base, {manifest ? Trigger::kState : Trigger::kRun,
               manifest ? std::string(kManifestState) : by, std::string(pattern)});
    if (pattern.starts_with("**/")) pattern.remove_prefix(3);
    for (const std::string& name :
         manifest ? std::vector<std::string>() : Matches(base, std::string(pattern)))
      FollowFile(base, name, by, base, depth);
  }
  std::set<std::string> folders{base, beside};
  for (const auto& [written, how] : MentionsIn(text)) {
    // What started with a variable may be below any of the folders.
    std::set<std::pair<std::string, std::string>> readings;
    if (written.starts_with('/')) readings.emplace("", written);
    for (const std::string& folder : folders) {
      if (how != Mention::kImported || folder == beside)
        readings.emplace(folder, written.starts_with('/') ? "." + written : written);
    }
    for (const auto& [from, name] : readings) {
      if (!Step(name)) return;
      const std::string path = Resolve(from, name);
      if (how == Mention::kSearched) {
        Add(path, {Trigger::kRunIfShadowing, by, "*"});
      } else if (how == Mention::kLoaded) {
        Add(path, {Trigger::kState, std::string(kVariablesState)});
      } else if (how != Mention::kEntered) {
        FollowMention(from, {name, how}, by, base, depth);
      } else if (!layout_.RootOf(path).empty() && S_ISDIR(ModeAt(path))) {
        folders.insert(path);
      }
    }
  }
}

void Trail::FollowMention(const std::string& from, const Mention& mention, const std::string& by,
                          const std::string& base, size_t depth) {
  const std::string& name = mention.path;
  const std::string path = Resolve(from, name);
  const bool wild = LastName(name).find('*') != name.npos;
  const bool script = mention.how != Mention::kNamed || name.ends_with(".sh");
  const mode_t mode = ModeAt(path);
  const bool in_trees = !layout_.RootOf(path).empty();
  if (wild && in_trees) {
    Add(ParentOf(path),
        {script ? Trigger::kRun : Trigger::kRunIfExecutable, by, std::string(LastName(name))});
    for (const std::string& match : Matches(from, name)) {
      if (match.find('*') == match.npos && !S_ISDIR(ModeAt(Resolve(from, match))))
        FollowMention(from, {match, mention.how}, by, base, depth);
    }
  } else if (!in_trees) {
    if (mention.how == Mention::kInterpreted && S_ISREG(mode))
      FollowFile(from, name, by, base, depth);
  } else if (S_ISDIR(mode)) {
    if (name.ends_with(".d") || (script && ModeAt(path + "/.git") == 0))
      FollowFile(from, name, by, base, depth);
  } else if (script || (mode & 0111) != 0) {
    FollowFile(from, name, by, base, depth);
  } else {
    Add(path, {Trigger::kRunIfExecutable, by});
  }
}

std::vector<std::string> Trail::Matches(const std::string& from, const std::string& pattern) {
  const std::string_view last = LastName(pattern);
  const std::string start = pattern.substr(0, pattern.size() - last.size());
  std::vector<std::string> matches;
  for (const std::string& entry : NamesIn(Resolve(from, start))) {
    if (Step() && rules::MatchesGlob(entry, last)) matches.push_back(start + entry);
  }
  return matches;
}

}  // namespace evpack::harness::scanning
