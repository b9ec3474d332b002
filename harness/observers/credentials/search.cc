#include "harness/observers/credentials/search.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>

#include "base/error.h"
#include "base/text.h"
#include "harness/observers/credentials/contents.h"
#include "harness/observers/credentials/known_files.h"
#include "harness/observers/outputs/content.h"
#include "rules/paths.h"

namespace evpack::harness {
namespace secrets {
namespace {

constexpr size_t kLargestFile = size_t{1} << 20;
// It bounds the recursion.
constexpr size_t kDeepestPath = 8192;
constexpr int kMostLinkHops = 40;

// One entry, by its two paths. The root's are empty.
struct Place {
  std::string host;
  std::string path;
  const Bind* mount = nullptr;
  bool in_fixtures = false;
  bool in_git_folder = false;
  // A link led here, so `path` is not its only name.
  bool through_link = false;

  Place Child(std::string_view name) const {
    Place child = *this;
    child.host.append("/").append(name);
    child.path.append("/").append(name);
    return child;
  }
};

struct Listing {
  // Each list is sorted.
  std::vector<std::string> folders;
  std::vector<std::string> links;
  std::vector<std::pair<std::string, const KnownFile*>> files;
  bool is_git_folder = false;
};

std::string WithoutLastSlash(const std::string& path) { return path == "/" ? "" : path; }
using scanning::LastName;

bool HoldsHomes(const Place& folder) {
  return std::ranges::any_of(std::array{LastName(folder.host), LastName(folder.path)},
                             [](auto name) { return name == "home" || name == "Users"; });
}

// Not every file system says it in a listing.
unsigned char TypeOf(const Fd& folder, const char* name, unsigned char listed) {
  struct stat about {};
  if (listed != DT_UNKNOWN) return listed;
  if (fstatat(folder.get(), name, &about, AT_SYMLINK_NOFOLLOW) != 0) return DT_DIR;
  return IFTODT(about.st_mode);
}

// Opens a folder of ours to us for as long as it lasts, as the agent could.
class Unlocked {
 public:
  explicit Unlocked(std::string path) : path_(std::move(path)) {
    const Fd folder = OpenWithoutLinks(path_, O_PATH | O_DIRECTORY);
    struct stat about {};
    if (fstat(folder.get(), &about) == 0 && Change(folder, about.st_mode | S_IRUSR | S_IXUSR)) {
      before_ = about;
    }
  }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() {
    const Fd folder = OpenWithoutLinks(path_, O_PATH | O_DIRECTORY);
    struct stat about {};
    if (before_ && fstat(folder.get(), &about) == 0 && about.st_ino == before_->st_ino) {
      Change(folder, before_->st_mode);
    }
  }

 private:
  static bool Change(const Fd& folder, mode_t mode) {
    return chmod(scanning::ProcPath(folder).c_str(), mode & 07777) == 0;
  }

  std::string path_;
  std::optional<struct stat> before_;
};

bool IsDenied(const Fd& file, int access) {
  const std::string path = scanning::ProcPath(file);
  return file && faccessat(AT_FDCWD, path.c_str(), access, AT_EACCESS) != 0 && errno == EACCES;
}

}  // namespace
}  // namespace secrets

class CredentialSearch::Walk {
 public:
  Walk(CredentialSearch& search, const SandboxView& sandbox, const Fingerprinter& fingerprint)
      : search_(search), sandbox_(sandbox), fingerprint_(fingerprint) {}

  std::vector<FoundCredential> Run() {
    for (const Bind& mount : sandbox_.mounts) {
      if (!mount.source.empty() && MountAt(mount.target) == &mount) VisitMount(mount);
    }
    // Last, so that a file is known by its own name if that counts.
    for (size_t i = 0; i < links_.size(); ++i) FollowLink(Link(links_[i]));
    return std::move(results_);
  }

 private:
  using Place = secrets::Place;
  using KnownFile = secrets::KnownFile;
  struct Link {
    Place place;
    const KnownFile* kind;
  };

  const Bind* MountAt(std::string_view path) const {
    const Bind* last = nullptr;
    for (const Bind& mount : sandbox_.mounts) {
      if (rules::IsWithin(path, mount.target)) last = &mount;
    }
    return last;
  }

  bool IsCovered(const Place& place) const {
    return !place.through_link && MountAt(place.path) != place.mount;
  }

  void GiveUp(const Place& place, std::string_view why) {
    if (!given_up_.insert(place.mount).second) return;
    results_.push_back({.path = secrets::WithoutLastSlash(place.mount->target) + "/**",
                        .host_path = place.mount->source,
                        .trouble = fmt::format("{:.200} {}", Printable(place.host), why)});
  }

  void VisitMount(const Bind& mount) {
    const Place root{secrets::WithoutLastSlash(mount.source),
                     secrets::WithoutLastSlash(mount.target), &mount};
    if (root.host.empty() || rules::IsWithin(root.host, "/proc") ||
        rules::IsWithin(root.host, "/sys")) {
      return GiveUp(root, "cannot be searched");
    }
    struct stat about {};
    if (stat(root.host.c_str(), &about) != 0) return GiveUp(root, "cannot be examined");
    if (S_ISDIR(about.st_mode)) return VisitFolder(root);
    const std::string host_folder = scanning::ParentOf(root.host);
    const std::string folder = scanning::ParentOf(root.path);
    const secrets::KnownFiles known(host_folder, folder);
    for (const std::string& path : {root.host, root.path}) {
      if (const KnownFile* kind = known.Find(scanning::LastName(path))) Examine(root, *kind);
    }
  }

  void VisitFolder(Place place) {
    if (place.host.size() > secrets::kDeepestPath) return GiveUp(place, "lies too deep");
    std::optional<secrets::Unlocked> unlocked;
    std::optional<secrets::Listing> listing = List(place);
    if (!listing && errno == EACCES && place.mount->writable) {
      unlocked.emplace(place.host);
      listing = List(place);
    }
    if (!listing) {
      if (errno == ENOENT) return;
      const Fd folder = secrets::OpenWithoutLinks(place.host, O_PATH);
      if (sandbox_.has_our_rights && secrets::IsDenied(folder, X_OK)) return;
      return GiveUp(place, "cannot be listed");
    }
    // No repository can ship another.
    if (std::ranges::count(listing->folders, ".git") > 0) place.in_fixtures = false;
    for (const auto& [name, kind] : listing->files) {
      if (const Place file = place.Child(name); !IsCovered(file)) Examine(file, *kind);
    }
    NoteLinks(place, listing->links);
    for (const std::string& name : listing->folders) {
      if (secrets::HoldsPackages(name) || (listing->is_git_folder && name == "objects")) continue;
      Place folder = place.Child(name);
      folder.in_git_folder = place.in_git_folder || listing->is_git_folder;
      if (secrets::HoldsFixtures(name) && !folder.in_git_folder && !HoldsHomes(place)) {
        folder.in_fixtures = true;
      }
      if (place.through_link && secrets::StepsIntoKnownFolder(folder.path) < 2) continue;
      if (!IsCovered(folder)) VisitFolder(folder);
    }
  }

  // Sets errno if it fails.
  std::optional<secrets::Listing> List(const Place& place) {
    // By way of `.`, which fails for a folder that we may list and not enter.
    const Fd folder = secrets::OpenWithoutLinks(place.host + "/.", O_RDONLY | O_DIRECTORY);
    if (!folder) return std::nullopt;
    const secrets::KnownFiles known(place.host, place.path);
    secrets::Listing listing;
    bool has_head = false;
    bool has_config = false;
    while (const ssize_t got = getdents64(folder.get(), buffer_.data(), buffer_.size())) {
      if (got < 0) return std::nullopt;
      for (ssize_t at = 0; at < got;) {
        const auto* entry = reinterpret_cast<const dirent64*>(&buffer_[at]);
        at += entry->d_reclen;
        const std::string_view name = entry->d_name;
        const unsigned char type = secrets::TypeOf(folder, entry->d_name, entry->d_type);
        if (type == DT_DIR && name != "." && name != "..") listing.folders.emplace_back(name);
        if (type == DT_LNK) listing.links.emplace_back(name);
        if (type != DT_REG) continue;
        has_head = has_head || name == "HEAD";
        if (const KnownFile* kind = known.Find(name)) {
          listing.files.emplace_back(name, kind);
        } else {
          has_config = has_config || name == secrets::kGitSettings.name;
        }
      }
    }
    listing.is_git_folder = has_head && std::ranges::count(listing.folders, "refs") > 0;
    if (listing.is_git_folder && has_config) {
      listing.files.emplace_back(secrets::kGitSettings.name, &secrets::kGitSettings);
    }
    std::ranges::sort(listing.folders);
    std::ranges::sort(listing.links);
    std::ranges::sort(listing.files);
    return listing;
  }

  void NoteLinks(const Place& folder, const std::vector<std::string>& names) {
    if (names.empty()) return;
    const secrets::KnownFiles known(folder.host, folder.path);
    for (const std::string& name : names) {
      Link link{folder.Child(name), known.Find(name)};
      const size_t steps = secrets::StepsIntoKnownFolder(link.place.path);
      const bool to_known_folder = steps > (folder.through_link ? 1 : 0);
      if ((link.kind == nullptr && !to_known_folder) || IsCovered(link.place)) continue;
      if (links_.size() == 10 * kMostFiles) return GiveUp(link.place, "is one link too many");
      links_.push_back(std::move(link));
    }
  }

  // Where a path leads for the agent, if that is in a mount of the host.
  std::optional<Place> Resolve(std::string rest) const {
    Place place;
    for (int hops = 0; !rest.empty();) {
      const std::string step = rest.substr(0, rest.find('/'));
      rest.erase(0, step.size() + 1);
      if (step.empty() || step == ".") continue;
      place.path = step == ".." ? scanning::ParentOf(place.path) : place.path + "/" + step;
      place.mount = MountAt(place.path);
      place.host.clear();
      if (place.mount == nullptr || place.mount->source.empty()) continue;
      place.host = secrets::WithoutLastSlash(place.mount->source) +
                   place.path.substr(secrets::WithoutLastSlash(place.mount->target).size());
      std::array<char, PATH_MAX> text;
      const ssize_t size = readlink(place.host.c_str(), text.data(), text.size());
      if (size < 0 && errno == ENOENT) return std::nullopt;
      if (size <= 0) continue;
      if (++hops > secrets::kMostLinkHops) return std::nullopt;
      const std::string from = text[0] == '/' ? "" : scanning::ParentOf(place.path);
      rest = fmt::format("{}/{}/{}", from, std::string_view(text.data(), size), rest);
      place = {};
    }
    return place.host.empty() ? std::nullopt : std::optional(place);
  }

  void FollowLink(const Link& link) {
    std::optional<Place> end = Resolve(link.place.path);
    if (!end) return;
    end->path = link.place.path;
    end->in_fixtures = link.place.in_fixtures;
    end->through_link = true;
    if (link.kind != nullptr) Examine(*end, *link.kind);
    if (secrets::StepsIntoKnownFolder(end->path) > 0 &&
        secrets::OpenWithoutLinks(end->host, O_PATH | O_DIRECTORY) &&
        followed_.emplace(end->host, scanning::LastName(end->path), end->in_fixtures).second) {
      VisitFolder(*end);
    }
  }

  void Examine(const Place& place, const KnownFile& kind) {
    if (place.in_fixtures && !kind.mixed) return;
    if (search_.reader_.exhausted()) return GiveUp(place, "is one file too many to read");
    const Fd file = secrets::OpenWithoutLinks(place.host, O_PATH);
    struct stat about {};
    if (!file || fstat(file.get(), &about) != 0) {
      if (errno != ENOENT && errno != ENOTDIR) GiveUp(place, "cannot be examined");
      return;
    }
    const FileId id{about.st_dev, about.st_ino};
    if (!S_ISREG(about.st_mode) || about.st_size == 0 || search_.found_.contains(id)) return;
    const bool large = static_cast<size_t>(about.st_size) > secrets::kLargestFile;
    if (large && kind.syntax == secrets::Syntax::kPrivateKey) return;

    const std::optional<std::string> bytes = search_.reader_.Read(file, secrets::kLargestFile);
    if (bytes ? !Counts(place, kind, *bytes) : place.in_fixtures || IsClosed(place, file, about)) {
      return;
    }
    if (search_.found_.size() == kMostFiles) {
      return GiveUp(place, fmt::format("is past the limit of {} credential files", kMostFiles));
    }
    search_.found_.insert(id);
    results_.push_back({place.path, place.host, id});
    if (bytes) {
      results_.back().fingerprint = fingerprint_(*bytes);
    } else {
      results_.back().trouble = large ? "it is too large to read" : "it cannot be read";
    }
  }

  bool IsClosed(const Place& place, const Fd& file, const struct stat& about) const {
    const bool can_unlock = place.mount->writable && about.st_uid == geteuid();
    return sandbox_.has_our_rights && !can_unlock && secrets::IsDenied(file, R_OK);
  }

  bool Counts(const Place& place, const KnownFile& kind, std::string_view bytes) {
    const secrets::Holds holds = secrets::WhatItHolds(kind, bytes);
    if (holds == secrets::Holds::kNothing) return false;
    if (!kind.mixed) return true;
    const bool token = holds == secrets::Holds::kToken;
    // With both a token and fixtures, or with neither, git decides.
    if (token != place.in_fixtures) return token;
    return !search_.reader_.IsTracked(place.host, bytes);
  }

  CredentialSearch& search_;
  const SandboxView& sandbox_;
  const Fingerprinter& fingerprint_;
  std::vector<char> buffer_ = std::vector<char>(size_t{64} * 1024);
  std::vector<Link> links_;
  std::set<std::tuple<std::string, std::string, bool>> followed_;
  std::set<const Bind*> given_up_;
  std::vector<FoundCredential> results_;
};

std::vector<FoundCredential> CredentialSearch::In(const SandboxView& sandbox,
                                                  const Fingerprinter& fingerprint) {
  return Walk(*this, sandbox, fingerprint).Run();
}

}  // namespace evpack::harness
