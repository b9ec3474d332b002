#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "harness/observers/kernel/bpf/abi.h"
#include "harness/observers/kernel/programs.h"
#include "harness/runtimes/docker/container_process.h"

struct ring_buffer;

namespace evpack::harness::kernel {

struct Event : kernel_event {
  // As it was given: absolute and clean, by its text.
  std::string Path() const;
  // Where the file that was opened really is, or empty.
  std::string OpenedPath() const;

  // They live until the sink returns.
  std::string_view base;
  std::string_view name;
};

// One run's events. Drain may be called on one thread while another calls the rest. All but the
// destructor throw Error.
class Feed {
 public:
  using Sink = std::function<void(const Event&)>;

  Feed();
  Feed(const Feed&) = delete;
  Feed& operator=(const Feed&) = delete;
  ~Feed();

  // Returns the `cgroup` of its events. What the runtime began before `since_ns` must be set up by
  // Begin.
  uint64_t Add(const ContainerProcess& container, bool own_network, int64_t since_ns);
  // Before Begin. `file` is open, in that container.
  void AddDecoy(const ContainerProcess& container, Fd file, uint32_t number);
  void Begin();
  // Takes out every container, so that there are no more acts.
  void Close();

  // Readable when there is something to drain.
  int fd() const { return ring_.get(); }
  // Yields at least all that happened before the time that it returns.
  int64_t Drain(const Sink& sink);

  kernel_run Counts() const;
  // Whether the kernel has skipped such a program since Begin.
  bool Skipped(Programs::Sight sight) const { return programs_.Skipped(sight) != skipped_[sight]; }

 private:
  void Store();
  bool Claim(uint64_t key, const kernel_container& container, uint64_t flags) const;
  void ClearOut(uint32_t run) const;
  void ClearOutOrphans() const;
  int OnSample(const char* bytes);

  Programs programs_;
  Fd ring_ = NewRing();
  const uint32_t id_ = IdOfMap(ring_.get());
  kernel_run state_{};
  std::vector<uint64_t> cgroups_;
  // Kept open, so that no other file gets the inode of one that is removed.
  std::vector<Fd> decoys_;
  std::array<uint64_t, 2> skipped_{};

  std::unique_ptr<ring_buffer, void (*)(ring_buffer*)> reader_;
  // During Drain.
  const Sink* sink_ = nullptr;
  int64_t horizon_ = 0;
};

}  // namespace evpack::harness::kernel
