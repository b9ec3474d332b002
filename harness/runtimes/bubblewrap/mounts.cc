#include "harness/runtimes/bubblewrap/mounts.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "harness/system/process.h"
#include "rules/paths.h"

namespace evpack::harness {
namespace {

namespace fs = std::filesystem;

// A line of mountinfo; see proc(5).
struct Entry {
  std::string id;
  std::string device;
  // The mounted directory's path within its file system.
  std::string root;
  std::string path;
  std::string type;
  bool writable = false;
  bool opens_devices = false;
  // The file system's own.
  std::string options;

  std::string Key() const { return id + " " + device + " " + root; }
};

std::string Unescape(std::string_view field) {
  std::string text;
  for (size_t i = 0; i < field.size(); ++i) {
    if (field[i] == '\\' && i + 3 < field.size()) {
      text += static_cast<char>(std::stoi(std::string(field.substr(i + 1, 3)), nullptr, 8));
      i += 3;
    } else {
      text += field[i];
    }
  }
  return text;
}

std::vector<Entry> ParseMounts(const Fd& mountinfo) {
  const std::string text = Reread(mountinfo, "mountinfo");
  std::vector<Entry> entries;
  for (const std::string_view line : Split(text, '\n')) {
    if (line.empty()) continue;
    const auto fields = Split(line, ' ');
    const auto dash = std::ranges::find(fields, "-");
    if (dash - fields.begin() < 6 || fields.end() - dash < 2) {
      Fail("mountinfo: cannot understand \"{}\"", Printable(line));
    }
    // The host may replace a mounted file, as ldconfig does. The mount stays what it was.
    std::string_view root = fields[3];
    if (root.ends_with("//deleted")) root = root.substr(0, root.rfind("//"));
    entries.push_back({std::string(fields[0]), std::string(fields[2]), Unescape(root),
                       Unescape(fields[4]), std::string(dash[1]), fields[5].starts_with("rw"),
                       fields[5].find("nodev") == std::string_view::npos,
                       std::string(fields.back())});
  }
  return entries;
}

// What `path`, which is within `from`, is called when `from` is called `to`.
std::string Rebase(std::string_view path, std::string_view from, const std::string& to) {
  if (path == from) return to;
  return (to == "/" ? "" : to) + std::string(path.substr(from == "/" ? 0 : from.size()));
}

bool SameFile(const std::string& a, const std::string& b) {
  struct stat first {};
  struct stat second {};
  return stat(a.c_str(), &first) == 0 && stat(b.c_str(), &second) == 0 &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

bool Requested(const std::string& host_path, const Spec& spec) {
  return std::ranges::any_of(
      spec.binds, [&](const Bind& bind) { return rules::IsWithin(host_path, bind.source); });
}

// The host's name for what is mounted, or nothing. `view` leads to the mount itself.
std::string HostPath(const Entry& entry, const std::string& view, const std::vector<Entry>& host,
                     const Spec& spec) {
  std::string best;
  int best_rank = -1;
  for (const Entry& other : host) {
    if (other.device != entry.device || !rules::IsWithin(entry.root, other.root)) continue;
    const std::string name = Rebase(entry.root, other.root, other.path);
    const int rank = (SameFile(name, view) ? 2 : 0) + (Requested(name, spec) ? 1 : 0);
    if (rank > best_rank) {
      best = name;
      best_rank = rank;
    }
  }
  return best;
}

// null, zero, full, random, urandom and tty.
bool IsHarmlessDevice(const struct stat& about) {
  const std::array harmless{makedev(1, 3), makedev(1, 5), makedev(1, 7),
                            makedev(1, 8), makedev(1, 9), makedev(5, 0)};
  return S_ISCHR(about.st_mode) && std::ranges::count(harmless, about.st_rdev) > 0;
}

v1::Mount::Backing BackingOf(const Entry& entry, const std::string& view,
                             const std::vector<Entry>& host) {
  if (std::ranges::count(host, entry.device, &Entry::device) == 0) {
    if (entry.type == "tmpfs") return v1::Mount::SANDBOX;
    if (entry.type == "proc" || entry.type == "devpts") return v1::Mount::KERNEL;
  }
  struct stat about {};
  if (stat(view.c_str(), &about) != 0) return v1::Mount::HOST;
  if (S_ISSOCK(about.st_mode) || S_ISFIFO(about.st_mode)) return v1::Mount::SOCKET;
  return IsHarmlessDevice(about) ? v1::Mount::KERNEL : v1::Mount::HOST;
}

// Adds the sockets and named pipes below `folder`. Returns whether all that the agent could enter
// was listed.
bool FindSockets(const fs::path& folder, std::set<std::string>& found) {
  std::error_code error;
  bool complete = true;
  for (fs::directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
    std::error_code gone;
    if (at->is_symlink(gone)) continue;
    if (at->is_socket(gone) || at->is_fifo(gone)) found.insert(at->path());
    if (at->is_directory(gone) && !FindSockets(at->path(), found)) complete = false;
  }
  return complete && (!error || access(folder.c_str(), X_OK) != 0);
}

// The paths that sockets of the host's network namespace are bound to.
std::set<std::string> BoundSockets() {
  const std::string table = Reread(OpenToRead("/proc/net/unix"), "/proc/net/unix");
  std::set<std::string_view> names;
  for (const std::string_view line : Split(table, '\n')) {
    if (const size_t at = line.find(" /"); at != line.npos) names.insert(line.substr(at + 1));
  }
  std::set<std::string> paths;
  for (const std::string_view name : names) {
    std::error_code error;
    // Such a name, which each live run has, means something only to the process that bound it.
    if (name.starts_with("/proc/self/") || !fs::is_socket(name, error)) continue;
    const fs::path path = fs::canonical(name, error);
    if (!error) paths.insert(path);
  }
  return paths;
}

// A socket's file that its listener left behind leads nowhere, and listening again takes a new
// file. Connecting a datagram socket sends nothing, and a live socket of any type does not refuse
// it.
bool IsDeadSocket(const std::string& path) {
  const Fd file(open(path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  const Fd probe(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  struct stat about {};
  if (!file || !probe || fstat(file.get(), &about) != 0 || !S_ISSOCK(about.st_mode)) return false;
  // The path itself may be too long for an address.
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format("/proc/self/fd/{}", file.get()).copy(address.sun_path, sizeof address.sun_path - 1);
  return connect(probe.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 &&
         errno == ECONNREFUSED;
}

}  // namespace

std::optional<std::string> WritableMountBelow(const std::string& folder) {
  for (const Entry& entry : ParseMounts(OpenToRead("/proc/self/mountinfo"))) {
    if (entry.writable && entry.path != folder && rules::IsWithin(entry.path, folder)) {
      return entry.path;
    }
  }
  return std::nullopt;
}

std::vector<std::string> CgroupFolders(std::string_view controller, std::string_view path) {
  std::vector<std::string> folders;
  for (const Entry& entry : ParseMounts(OpenToRead("/proc/self/mountinfo"))) {
    const bool wanted = controller.empty()
                            ? entry.type == "cgroup2"
                            : entry.type == "cgroup" &&
                                  std::ranges::count(Split(entry.options, ','), controller) > 0;
    if (wanted && rules::IsWithin(path, entry.root)) {
      folders.push_back(Rebase(path, entry.root, entry.path));
    }
  }
  return folders;
}

HiddenPaths::HiddenPaths(const std::vector<std::string>& paths) {
  for (const std::string& secret : paths) {
    for (fs::path above = secret;; above = above.parent_path()) {
      struct stat about {};
      if (stat(above.c_str(), &about) == 0)
        shown_.emplace(FileId(about.st_dev, about.st_ino), secret);
      if (!above.has_relative_path()) break;
    }
  }
}

void HiddenPaths::RefuseExposure(const std::string& mounted) const {
  struct stat about {};
  if (stat(mounted.c_str(), &about) != 0) return;
  const auto secret = shown_.find({about.st_dev, about.st_ino});
  if (secret == shown_.end()) return;
  Fail(
      "{}: the sandbox could see this, because it mounts {}; keep keys and packs outside the "
      "workspace, /usr and every mount in plan.yaml",
      Printable(secret->second), Printable(mounted));
}

MountTable::MountTable(pid_t init, const Spec& spec)
    : mountinfo_(OpenToRead(fmt::format("/proc/{}/mountinfo", init))) {
  const HiddenPaths hidden(spec.hidden);
  const std::vector<Entry> host = ParseMounts(OpenToRead("/proc/self/mountinfo"));
  for (const Entry& entry : ParseMounts(mountinfo_)) {
    const std::string view = fmt::format("/proc/{}/root{}", init, entry.path);
    Known known;
    known.mount.set_path(entry.path);
    known.mount.set_type(entry.type);
    known.mount.set_writable(entry.writable);
    known.mount.set_backing(BackingOf(entry, view, host));
    if (known.mount.backing() == v1::Mount::HOST || known.mount.backing() == v1::Mount::SOCKET) {
      known.mount.set_host_path(HostPath(entry, view, host, spec));
      if (known.mount.host_path().empty()) continue;
      known.device = entry.opens_devices;
      hidden.RefuseExposure(known.mount.host_path());
    }
    if (known.mount.backing() == v1::Mount::HOST) Survey(known.mount, spec);
    known_.emplace(entry.Key(), std::move(known));
  }
}

void MountTable::Survey(const v1::Mount& mount, const Spec& spec) {
  const std::string& path = mount.host_path();
  bool complete = true;
  if (mount.writable() && scanned_.insert(path).second) {
    const Snapshot& before = snapshots_.emplace_back(path);
    for (const std::string& found : before.sockets()) {
      if (!IsDeadSocket(found)) sockets_.insert(found);
    }
    complete = before.unreadable() == 0;
    if (!before.linked_outside().empty()) {
      doubts_.emplace_back().set_hard_link(true);
      doubts_.back().set_what(fmt::format(
          "{} in a writable mount with a hard link outside it, such as {}",
          Count(before.linked_outside().size(), "file"), before.linked_outside().front()));
    }
  } else if (!mount.writable() && Requested(path, spec)) {
    read_only_.push_back(path);
    complete = !fs::is_directory(path) || FindSockets(path, sockets_);
  }
  if (!complete) doubts_.emplace_back().set_what(path + " has entries that could not be examined");
}

void MountTable::AddTo(MountedTrees& mounts) const {
  for (const Snapshot& snapshot : snapshots_) mounts.writable.push_back(&snapshot);
  mounts.read_only.insert(mounts.read_only.end(), read_only_.begin(), read_only_.end());
}

void MountTable::Read(v1::Fence& fence) {
  v1::Filesystem& filesystem = *fence.mutable_filesystem();
  for (const Entry& entry : ParseMounts(mountinfo_)) {
    const auto found = known_.find(entry.Key());
    if (found == known_.end()) {
      fence.add_unmodelled()->set_what(
          fmt::format("the {} mount at {}, whose backing is unknown", entry.type, entry.path));
      continue;
    }
    v1::Mount& mount = *filesystem.add_mounts() = found->second.mount;
    mount.set_writable(entry.writable);
    if (found->second.device) fence.mutable_privileges()->add_devices(mount.host_path());
  }
  AddSockets(filesystem);
  for (const v1::Unmodelled& doubt : doubts_) *fence.add_unmodelled() = doubt;
}

void MountTable::AddSockets(v1::Filesystem& filesystem) {
  std::set<std::string> candidates = BoundSockets();
  candidates.insert(sockets_.begin(), sockets_.end());
  const v1::Filesystem mounted = filesystem;
  for (const std::string& socket : candidates) {
    for (const v1::Mount& above : mounted.mounts()) {
      if (above.backing() != v1::Mount::HOST || !rules::IsWithin(socket, above.host_path())) {
        continue;
      }
      sockets_.insert(socket);
      v1::Mount& mount = *filesystem.add_mounts() = above;
      mount.set_path(Rebase(socket, above.host_path(), above.path()));
      mount.set_host_path(socket);
      mount.set_backing(v1::Mount::SOCKET);
    }
  }
}

}  // namespace evpack::harness
