#include "harness/observers/kernel/programs.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <memory>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "format/sha256.h"
#include "harness/observers/kernel/calls.h"
#include "harness/system/process.h"

extern "C" const char evpack_observer_begin[];
extern "C" const char evpack_observer_end[];

namespace evpack::harness::kernel {
namespace {

constexpr const char* kTypesFile = "/sys/kernel/btf/vmlinux";
constexpr int64_t kLoaderPatience = 5 * kSecond;
// In the order of Programs::Map.
constexpr std::array kMapNames{"containers", "runs", "rings", "decoys"};
// The last two see answers.
constexpr std::array kProgramNames{"evpack_fork", "evpack_exec", "evpack_call",
                                   "evpack_send", "evpack_tcp",  "evpack_receive"};

// What a map of one entry holds, by which later runs find the rest.
struct Directory {
  std::array<uint32_t, kMapNames.size()> maps;
  std::array<uint32_t, kProgramNames.size()> links;
};

std::string_view ObjectFile() {
  return {evpack_observer_begin, reinterpret_cast<uintptr_t>(evpack_observer_end) -
                                     reinterpret_cast<uintptr_t>(evpack_observer_begin)};
}

std::string DirectoryName() {
  std::string table;
  for (const kernel_call& call : Calls()) {
    table += fmt::format("{} {} {} {} {} {},", call.bits, call.kind, call.operation, call.directory,
                         call.path, call.flags);
  }
  return "evpack_" + Hex(format::View(format::Sha256({ObjectFile(), table}))).substr(0, 8);
}

template <typename Info>
Info InfoOf(int fd) {
  Info info;
  std::memset(&info, 0, sizeof info);
  uint32_t size = sizeof info;
  if (bpf_obj_get_info_by_fd(fd, &info, &size) != 0) FailErrno("cannot ask about an eBPF object");
  return info;
}

// libbpf's function for this has had different names.
Fd NewMap(bpf_map_type type, const std::string& name, uint32_t value_size, uint32_t entries) {
  bpf_attr about;
  std::memset(&about, 0, sizeof about);
  about.map_type = type;
  about.key_size = value_size == 0 ? 0 : sizeof(uint32_t);
  about.value_size = value_size;
  about.max_entries = entries;
  name.copy(about.map_name, sizeof about.map_name - 1);
  return Own(static_cast<int>(syscall(SYS_bpf, BPF_MAP_CREATE, &about, sizeof about)),
             "make an eBPF map");
}

Fd Copy(int fd) { return Own(fcntl(fd, F_DUPFD_CLOEXEC, 0), "keep an eBPF object"); }

}  // namespace

Programs::Programs() {
  uint32_t first = 0;
  if (bpf_map_get_next_id(0, &first) != 0 && errno != ENOENT) {
    Fail("it needs root; run evpack with `sudo -E`");
  }
  const Fd types(open(kTypesFile, O_RDONLY | O_CLOEXEC));
  if (!types) Fail("it needs Linux 5.15 or later, built with CONFIG_DEBUG_INFO_BTF");
  // Of runs that start together, one loads. One that tires of waiting has a set of its own.
  const int64_t until = MonoNow() + kLoaderPatience;
  while (!Join()) {
    if (flock(types.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK || MonoNow() > until) {
      if (!Join()) Load();
      flock(types.get(), LOCK_UN);
      return;
    }
    AwaitReadable(-1, 10 * kMillisecond);
  }
}

bool Programs::Join() {
  static const std::string name = DirectoryName();
  for (uint32_t id = 0; bpf_map_get_next_id(id, &id) == 0;) {
    directory_.Reset(bpf_map_get_fd_by_id(id));
    if (!directory_ || InfoOf<bpf_map_info>(directory_.get()).name != name) continue;
    const uint32_t key = 0;
    Directory directory{};
    bpf_map_lookup_elem(directory_.get(), &key, &directory);
    // Its first holder may not have filled it in yet, or its last may be letting go.
    bool whole = true;
    for (const uint32_t map : directory.maps) {
      whole = maps_.emplace_back(bpf_map_get_fd_by_id(map)) && whole;
    }
    for (const uint32_t link : directory.links) {
      whole = links_.emplace_back(bpf_link_get_fd_by_id(link)) && whole;
    }
    if (whole) return true;
    maps_.clear();
    links_.clear();
  }
  return false;
}

void Programs::Load() {
  libbpf_set_print(nullptr);
  bpf_object* const opened =
      bpf_object__open_mem(ObjectFile().data(), ObjectFile().size(), nullptr);
  if (libbpf_get_error(opened) != 0) FailErrno("cannot read its programs");
  const std::unique_ptr<bpf_object, decltype(&bpf_object__close)> object(opened, bpf_object__close);
  if (bpf_object__load(opened) != 0) {
    FailErrno("it needs Linux 5.15 or later with tracepoints, and this one refused its programs");
  }
  const int calls = bpf_object__find_map_fd_by_name(opened, "calls");
  for (uint32_t number = 0; number < Calls().size(); ++number) {
    if (Calls()[number].kind == kCallIgnored) continue;
    if (bpf_map_update_elem(calls, &number, &Calls()[number], BPF_ANY) != 0) {
      FailErrno("cannot fill in its table of calls");
    }
  }
  Directory directory{};
  for (size_t i = 0; i < kMapNames.size(); ++i) {
    maps_.push_back(Copy(bpf_object__find_map_fd_by_name(opened, kMapNames[i])));
    directory.maps[i] = IdOfMap(maps_[i].get());
  }
  for (size_t i = 0; i < kProgramNames.size(); ++i) {
    const int program = bpf_program__fd(bpf_object__find_program_by_name(opened, kProgramNames[i]));
    links_.push_back(Own(bpf_raw_tracepoint_open(nullptr, program), "attach to a tracepoint"));
    directory.links[i] = InfoOf<bpf_link_info>(links_[i].get()).id;
  }
  const uint32_t key = 0;
  directory_ = NewMap(BPF_MAP_TYPE_ARRAY, DirectoryName(), sizeof directory, 1);
  bpf_map_update_elem(directory_.get(), &key, &directory, BPF_ANY);
}

uint64_t Programs::Skipped(Sight sight) const {
  uint64_t skipped = 0;
  for (size_t i = 0; i < links_.size(); ++i) {
    if ((i + 2 >= links_.size()) != (sight == kOfAnswers)) continue;
    const Fd program = Own(bpf_prog_get_fd_by_id(InfoOf<bpf_link_info>(links_[i].get()).prog_id),
                           "ask about an eBPF program");
    skipped += InfoOf<bpf_prog_info>(program.get()).recursion_misses;
  }
  return skipped;
}

Fd NewRing() { return NewMap(BPF_MAP_TYPE_RINGBUF, "evpack_ring", 0, kRingBytes); }

uint32_t IdOfMap(int fd) { return InfoOf<bpf_map_info>(fd).id; }

}  // namespace evpack::harness::kernel
