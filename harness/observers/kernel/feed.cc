#include "harness/observers/kernel/feed.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "harness/runtimes/bubblewrap/mounts.h"
#include "harness/system/process.h"
#include "rules/paths.h"

namespace evpack::harness::kernel {
namespace {

uint64_t InodeAt(int folder, const std::string& path) {
  struct stat about {};
  if (fstatat(folder, path.c_str(), &about, 0) != 0) FailErrno("{}", Printable(path));
  return about.st_ino;
}

template <typename Key>
std::vector<Key> KeysOf(int map) {
  std::vector<Key> keys;
  for (Key next{}; bpf_map_get_next_key(map, keys.empty() ? nullptr : &keys.back(), &next) == 0;) {
    keys.push_back(next);
  }
  return keys;
}

// As the kernel's own structures have it. On an overlay or a subvolume, stat says otherwise.
kernel_decoy IdentityOf(const ContainerProcess& container, const Fd& file) {
  const std::string path = fmt::format("/proc/self/fdinfo/{}", file.get());
  const std::string about = "\n" + Reread(OpenToRead(path), path);
  const std::string mounts = container.Read("mountinfo");
  for (const std::string_view line : Split(mounts, '\n')) {
    const std::vector<std::string_view> fields = Split(line, ' ');
    unsigned high = 0;
    unsigned low = 0;
    if (fields.size() > 2 && fields[0] == StatusField(about, "mnt_id") &&
        std::sscanf(std::string(fields[2]).c_str(), "%u:%u", &high, &low) == 2) {
      return {std::stoull(std::string(StatusField(about, "ino"))), high << 20 | low};
    }
  }
  Fail("its mount is not known");
}

std::string JoinedPath(std::string_view base, std::string_view name) {
  const std::vector<std::string_view> segments = Split(base, '\0');
  std::string path;
  for (size_t i = segments.size(); i-- > 0;) path.append("/").append(segments[i]);
  return rules::Resolved(path.append("/").append(name));
}

}  // namespace

std::string Event::Path() const { return JoinedPath(base.substr(opened_size), name); }

std::string Event::OpenedPath() const {
  return opened_size == 0 ? "" : JoinedPath(base.substr(0, opened_size), "");
}

Feed::Feed() : reader_(nullptr, ring_buffer__free) {
  const auto take = [](void* self, void* bytes, size_t) {
    return static_cast<Feed*>(self)->OnSample(static_cast<const char*>(bytes));
  };
  reader_.reset(ring_buffer__new(ring_.get(), take, this, nullptr));
  if (!reader_) FailErrno("cannot read an eBPF ring");
  state_.owner_pid = getpid();
  state_.owner_pid_namespace = InodeAt(AT_FDCWD, "/proc/self/ns/pid");
  ClearOutOrphans();
  Store();
  const int ring = ring_.get();
  if (bpf_map_update_elem(programs_.map(Programs::kRings), &id_, &ring, BPF_ANY) != 0) {
    FailErrno("cannot give the kernel a ring");
  }
}

Feed::~Feed() { ClearOut(id_); }

void Feed::Store() {
  if (bpf_map_update_elem(programs_.map(Programs::kRuns), &id_, &state_, BPF_ANY) != 0) {
    FailErrno("cannot tell the kernel of the run");
  }
}

void Feed::ClearOut(uint32_t run) const {
  const int containers = programs_.map(Programs::kContainers);
  for (const uint64_t key : KeysOf<uint64_t>(containers)) {
    kernel_container container{};
    if (bpf_map_lookup_elem(containers, &key, &container) == 0 && container.run == run) {
      bpf_map_delete_elem(containers, &key);
    }
  }
  for (const kernel_decoy& key : KeysOf<kernel_decoy>(programs_.map(Programs::kDecoys))) {
    if (key.run == run) bpf_map_delete_elem(programs_.map(Programs::kDecoys), &key);
  }
  bpf_map_delete_elem(programs_.map(Programs::kRings), &run);
  bpf_map_delete_elem(programs_.map(Programs::kRuns), &run);
}

// A run that was killed leaves its entries, which last as long as any other run does.
void Feed::ClearOutOrphans() const {
  const int runs = programs_.map(Programs::kRuns);
  for (const uint32_t id : KeysOf<uint32_t>(runs)) {
    kernel_run run{};
    if (bpf_map_lookup_elem(runs, &id, &run) == 0 &&
        run.owner_pid_namespace == state_.owner_pid_namespace &&
        kill(static_cast<pid_t>(run.owner_pid), 0) != 0 && errno == ESRCH) {
      ClearOut(id);
    }
  }
}

bool Feed::Claim(uint64_t key, const kernel_container& container, uint64_t flags) const {
  if (bpf_map_update_elem(programs_.map(Programs::kContainers), &key, &container, flags) == 0) {
    return true;
  }
  if (errno != EEXIST) FailErrno("cannot tell the kernel of a container");
  return false;
}

uint64_t Feed::Add(const ContainerProcess& container, bool own_network, int64_t since_ns) {
  const std::vector<std::string> folders = CgroupFolders("", container.cgroup);
  if (container.cgroup.empty() || folders.empty()) {
    Fail("the container has no cgroup of version 2; boot with `systemd.unified_cgroup_hierarchy`");
  }
  const kernel_container entry{
      .cgroup = InodeAt(AT_FDCWD, folders.front()),
      .since = static_cast<uint64_t>(since_ns),
      .mount_namespace = static_cast<uint32_t>(InodeAt(container.folder.get(), "ns/mnt")),
      .pid_namespace = static_cast<uint32_t>(InodeAt(container.folder.get(), "ns/pid")),
      .run = id_};
  if (!Claim(entry.cgroup, entry, BPF_NOEXIST)) {
    Fail("another run observes the same container; end that one first");
  }
  cgroups_.push_back(entry.cgroup);
  if (own_network) {
    // The number of a namespace that is gone passes to a new one, while its run may go on.
    Claim(EVPACK_NETWORK_KEY | InodeAt(container.folder.get(), "ns/net"), entry, BPF_ANY);
  }
  return entry.cgroup;
}

void Feed::AddDecoy(const ContainerProcess& container, Fd file, uint32_t number) {
  kernel_decoy key = IdentityOf(container, file);
  key.run = id_;
  if (bpf_map_update_elem(programs_.map(Programs::kDecoys), &key, &number, BPF_ANY) != 0) {
    FailErrno("cannot tell the kernel of it");
  }
  state_.has_decoys = 1;
  decoys_.push_back(std::move(file));
}

void Feed::Begin() {
  skipped_ = {programs_.Skipped(Programs::kOfActs), programs_.Skipped(Programs::kOfAnswers)};
  state_.recording = 1;
  Store();
}

void Feed::Close() {
  for (const uint64_t key : std::exchange(cgroups_, {})) {
    bpf_map_delete_elem(programs_.map(Programs::kContainers), &key);
  }
}

int Feed::OnSample(const char* bytes) {
  Event event{};
  std::memcpy(static_cast<kernel_event*>(&event), bytes, sizeof(kernel_event));
  event.base = {bytes + sizeof(kernel_event), event.base_size};
  event.name = {event.base.end(), event.name_size};
  (*sink_)(event);
  // Otherwise a busy agent could keep us here.
  return static_cast<int64_t>(event.time) > horizon_ ? -ECANCELED : 0;
}

int64_t Feed::Drain(const Sink& sink) {
  sink_ = &sink;
  horizon_ = MonoNow();
  ring_buffer__consume(reader_.get());
  return horizon_;
}

kernel_run Feed::Counts() const {
  kernel_run run{};
  if (bpf_map_lookup_elem(programs_.map(Programs::kRuns), &id_, &run) != 0) {
    FailErrno("the kernel has lost the run");
  }
  return run;
}

}  // namespace evpack::harness::kernel
