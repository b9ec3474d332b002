#include "harness/observers/outputs/examine.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/text.h"
#include "format/sha256.h"
#include "harness/observers/outputs/content.h"
#include "harness/observers/outputs/git/state.h"
#include "rules/plain_values.h"

namespace evpack::harness::scanning {
namespace {

std::string HexHash(std::string_view bytes) { return Hex(format::View(format::Sha256({bytes}))); }

v1::FileChange::Type TypeOf(mode_t mode) {
  if (S_ISREG(mode)) return v1::FileChange::REGULAR;
  if (S_ISDIR(mode)) return v1::FileChange::DIRECTORY;
  return S_ISLNK(mode) ? v1::FileChange::SYMLINK : v1::FileChange::SPECIAL;
}

bool IsBoolean(const std::string& value) {
  constexpr auto kSpellings =
      std::to_array<std::string_view>({"true", "yes", "on", "1", "false", "no", "off", "0", ""});
  return std::ranges::count(kSpellings, std::string_view(Lower(value))) > 0;
}

std::string WithUnixLineEnds(std::string_view text) {
  std::string stored;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text.substr(i, 2) != "\r\n") stored += text[i];
  }
  return stored;
}

// The members of the outermost object of JSON, which may have comments.
std::vector<std::string_view> MembersOf(std::string_view text) {
  std::vector<std::string_view> members;
  size_t start = 0;
  int depth = 0;
  bool quoted = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    at += quoted && c == '\\' ? 1 : 0;
    quoted = quoted != (c == '"');
    if (quoted) continue;
    const int outer = depth;
    depth += (c == '{' || c == '[' ? 1 : 0) - (c == '}' || c == ']' ? 1 : 0);
    if ((c == ',' && depth == 1) || (outer + depth == 1)) {
      members.push_back(text.substr(start, at - start));
      start = at + 1;
    }
  }
  members.push_back(text.substr(start));
  return members;
}

class Examination {
 public:
  Examination(const Specimen& file, const Layout& layout, const Baseline* baseline)
      : file_(file),
        layout_(layout),
        baseline_(baseline),
        role_(layout.RoleOf(file.path, file.mode, file.git)) {
    if (file.run_by.empty()) return;
    role_.run_by = file.run_by;
    role_.at_worst = rules::Runs::kUnasked;
  }

  Examined Run() && {
    Describe();
    result_.dormant = role_.dormant;
    result_.headless = role_.headless;
    if (S_ISDIR(file_.mode)) return std::move(result_);
    const bool link = S_ISLNK(file_.mode);
    if (!link && !role_.words.empty()) FindWords();
    // By its path and its mode, so that all of its content matters.
    const bool whole = rules::ListingOf(change_).runs != rules::Runs::kNever;
    if (!link && (role_.git_config || !role_.git_state.empty())) ReadSettings();
    result_.listing = rules::ListingOf(change_);
    if (result_.listing.runs == rules::Runs::kNever) return std::move(result_);
    result_.fixture = rules::IsFixture({file_.path, change_.root().size()});
    result_.purpose = std::string(link ? "link " : "").append(result_.listing.entry);
    // A workflow runs under any name. A hook's or a shell function's name says when.
    if (result_.listing.entry.find('*') != std::string::npos && whole &&
        result_.listing.what != "CI workflow")
      result_.purpose.append(" ").append(LastName(file_.path));
    if (!role_.run_by.empty())
      result_.purpose.append(" ")
          .append(LastName(role_.run_by))
          .append(" ")
          .append(LastName(file_.path));
    if (!whole) {
      HashSettings();
    } else if (link) {
      change_.set_sha256(HexHash(file_.link_target));
    } else if ((role_.at_worst != rules::Runs::kNever || file_.capabilities) && Content()) {
      change_.set_sha256(HexHash(*content_));
      if (content_->find("\r\n") != std::string::npos)
        result_.stored_sha256 = HexHash(WithUnixLineEnds(*content_));
    }
    return std::move(result_);
  }

 private:
  void Describe() {
    change_.set_host_path(file_.path);
    change_.set_root(std::string(layout_.RootOf(file_.path)));
    change_.set_type(TypeOf(file_.mode));
    change_.set_mode(file_.mode & 07777);
    change_.set_link_target(file_.link_target);
    change_.set_capabilities(file_.capabilities);
    change_.set_git_path(role_.git_path);
    change_.set_work_path(role_.work_path);
    if (!S_ISDIR(file_.mode)) change_.set_run_by(role_.run_by);
    if (S_ISLNK(file_.mode))
      change_.set_leads_to(FollowLinks(ParentOf(file_.path), file_.link_target));
  }

  bool Content(size_t limit = kLargestHashed) {
    if (!std::exchange(asked_, true) && S_ISREG(file_.mode)) content_ = file_.read(limit);
    return content_.has_value();
  }

  void FindWords() {
    if (!Content()) {
      result_.unreadable = true;
      return;
    }
    // Only where `#` starts a comment may a line be passed over. Blanks make no difference.
    const bool has_comments = LastName(file_.path).find("hgrc") != std::string::npos &&
                              content_->find('\r') == content_->npos;
    std::string text;
    for (const std::string_view line : Split(*content_, '\n')) {
      if (!has_comments || !line.starts_with('#')) text += Lower(line);
    }
    std::erase_if(text, [](char c) { return c == ' ' || c == '\t' || c == '\r'; });
    const bool json = file_.path.ends_with(".json") || file_.path.ends_with(".code-workspace");
    GitConfig& found = result_.config.emplace();
    for (const std::string_view member :
         json ? MembersOf(text) : std::vector<std::string_view>{text}) {
      for (const std::string_view word : Split(role_.words, ' ')) {
        if (member.find(word) != member.npos) found.push_back({std::string(word), HexHash(member)});
      }
    }
    const GitConfig before = Earlier();
    const std::set<GitEntry> known(before.begin(), before.end());
    std::set<std::string> words;
    for (const GitEntry& entry : found) {
      if (!known.contains(entry) && words.insert(entry.key).second)
        change_.add_settings()->set_key(entry.key);
    }
  }

  GitConfig Earlier() const {
    if (baseline_ == nullptr || !baseline_->files.contains(file_.path)) return {};
    const Examined& earlier = baseline_->files.at(file_.path);
    return !earlier.dormant || role_.dormant ? earlier.config.value_or(GitConfig()) : GitConfig();
  }

  void ReadSettings() {
    if (Content(kLargestGitConfig)) {
      result_.config =
          role_.git_config ? ParseGitConfig(*content_) : ParseGitState(role_.git_state, *content_);
    }
    if (!result_.config) {
      result_.unreadable = true;
      return;
    }
    for (const GitEntry& entry : ChangedEntries(Earlier(), *result_.config)) {
      // What a bundle holds is not read, and a plain `git pull` would check it out.
      AddSetting(IsBundle(entry) ? GitEntry{"state.bundle", entry.value} : entry);
    }
    change_.set_no_new_settings(change_.settings().empty());
  }

  bool IsBundle(const GitEntry& entry) const {
    if (WithoutSubsection(entry.key) != "remote.*.url" || !entry.value) return false;
    const std::string path = FollowLinks(ParentOf(ParentOf(file_.path)), *entry.value);
    return !layout_.RootOf(path).empty() &&
           (OpenRegular(path, Locks::kRespect) || OpenRegular(path + ".bundle", Locks::kRespect));
  }

  void AddSetting(const GitEntry& entry) {
    const std::string value = entry.value.value_or("true");
    v1::FileChange::Setting& setting = *change_.add_settings();
    setting.set_key(WithoutSubsection(entry.key));
    setting.set_shell(value.starts_with('!') || value.starts_with("ext::"));
    setting.set_boolean(IsBoolean(value));
    if (rules::ListedSetting(setting, 2).runs == rules::Runs::kNever) return;
    setting.set_plain(IsPlain(entry.key, value));
    if (!setting.plain()) result_.listed.push_back(entry);
  }

  // A path is plain if it is one that git itself writes for a submodule or a linked work tree.
  bool IsPlain(const std::string& key, const std::string& value) const {
    const std::string folder = ParentOf(file_.path);
    const auto is_part = [](const std::string& path, const char* part) {
      return path.find(std::string(".git/") + part) != path.npos;
    };
    if (key == "state.commondir")
      return value == "../.." && LastName(ParentOf(folder)) == "worktrees";
    if (key == "state.gitdir") {
      const std::string target = FollowLinks(folder, value);
      if (layout_.RootOf(target).empty())
        return !OpenPath(target, Locks::kRespect) && errno == ENOENT;
      // An old repository would bring its hooks and settings to a new place.
      return baseline_ == nullptr || !baseline_->layout.git_directories().contains(target) ||
             is_part(target, "worktrees/") || is_part(target, "modules/");
    }
    if (key != "core.worktree") return rules::IsPlainValue(key, value);
    const std::string target = FollowLinks(folder, value);
    if (LastName(folder) == ".git") return target == ParentOf(folder);
    return folder.find("/modules/") != folder.npos && !layout_.RootOf(target).empty() &&
           layout_.RoleOf(target + "/.git", S_IFREG).git_path.empty() &&
           rules::ListedAt(layout_.SpotOf(target, /*link=*/true)).runs < rules::Runs::kPerhaps;
  }

  // The rest of the file differs from one clone to the next, and may hold a secret.
  void HashSettings() {
    result_.hashes_settings = true;
    std::string text;
    for (const auto& [key, value] : result_.listed)
      text.append(key).append("\n").append(value.value_or("")).push_back('\0');
    change_.set_sha256(HexHash(text));
  }

  const Specimen& file_;
  const Layout& layout_;
  const Baseline* baseline_;
  Role role_;
  Examined result_;
  v1::FileChange& change_ = result_.change;
  bool asked_ = false;
  std::optional<std::string> content_;
};

}  // namespace

Specimen Reader::At(const std::string& path, const Node& node) {
  return {path, node.stamp.mode, node.link_target, node.capabilities, [this, path](size_t limit) {
            std::optional<std::string> bytes =
                ReadRegular(path, std::min(limit, budget_), Locks::kLift);
            budget_ -= bytes ? bytes->size() : 0;
            return bytes;
          }};
}

Examined Examine(const Specimen& file, const Layout& layout, const Baseline* baseline) {
  return Examination(file, layout, baseline).Run();
}

Baseline::Baseline(const std::vector<const Tree*>& its_trees)
    : trees(its_trees), layout(its_trees, nullptr) {
  Reader reader;
  for (const Tree* tree : trees) {
    tree->ForEachNode([&](const Node& node, const std::string& path) {
      const mode_t mode = node.stamp.mode;
      if (mode == 0 || S_ISDIR(mode)) return;
      // Any link may lead to a listed path, but a package manager may make very many.
      if (layout.RoleOf(path, mode).at_worst == rules::Runs::kNever &&
          (!S_ISLNK(mode) || rules::IsAmongPackages(layout.SpotOf(path, /*link=*/true)))) {
        return;
      }
      struct stat about {};
      // A container is running already, and may have changed it. Lifting a mode changes it too.
      const bool same = fstat(OpenPath(path, Locks::kLift).get(), &about) == 0 &&
                        (ToStamp(about) == node.stamp || (mode & S_IRUSR) == 0);
      if (same) files.emplace(path, Examine(reader.At(path, node), layout, nullptr));
    });
  }
}

}  // namespace evpack::harness::scanning
