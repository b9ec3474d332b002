#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "evpack/v1/records.pb.h"
#include "harness/observers/tracer/tracer.h"
#include "harness/runtimes/bubblewrap/bubblewrap.h"
#include "harness/runtimes/bubblewrap/mounts.h"
#include "harness/runtimes/bubblewrap/resource_limits.h"
#include "harness/runtimes/bubblewrap/spec.h"
#include "harness/runtimes/bubblewrap/standard_streams.h"
#include "harness/system/network_host.h"
#include "harness/system/process.h"

namespace evpack::harness {

// One sandbox's life, seen from outside. It writes no pack. In order: construct, read the fence
// and probe it, Release, wait for `ended`, Confirm, and read the fence again. Destroying it kills
// what is left, and so does the death of the thread that made it.
//
// A StopSignals must exist first. Only Kill and Socket may be called from other threads.
class Sandbox final : public NetworkHost {
 public:
  struct Ending {
    // As a shell reports it. Absent if the sandbox would not die.
    std::optional<int> status;
    uint32_t survivors = 0;
  };

  // How Kill works, for `KillSwitch.mechanism`.
  static constexpr const char* kMechanism = "pidfd-sigkill";

  // Builds the sandbox and holds the command back. `activity` is called on another thread, between
  // Release and the return of Confirm or of the destructor. Throws Error, with the fix.
  Sandbox(const Spec& spec, Tracer::Sink activity);
  ~Sandbox();

  // Asks the kernel. The privileges are those read before Release, which can only be given up.
  v1::Fence ReadFence();
  // The same, with what tells this sandbox from others on the machine, and no phase.
  v1::FenceReading Reading(const std::string& subject);
  // As NAME=value. Call it before Release.
  std::vector<std::string> ReadEnvironment() const;
  std::vector<Fd> Sockets(const std::vector<SocketKind>& kinds) const override;

  void Release();
  // Becomes readable when the command, and with it every other process, has ended.
  int ended() const { return bubblewrap_.pidfd().get(); }
  std::vector<LiveProcess> Processes() const { return ProcessesIn(pid_); }
  pid_t init() const { return bubblewrap_.init(); }
  Tracer& tracer() { return tracer_; }
  StandardStreams& streams() { return streams_; }

  // Sends the null signal the way that Kill sends its own.
  bool CanKill() const;
  void Kill() const;
  // Kills what is left, waits for it, and drains the activity. A second call does nothing more.
  Ending Confirm();
  // What Confirm gave, once it has.
  const std::optional<Ending>& ending() const { return ending_; }
  void AddMounts(MountedTrees& mounts) const { mounts_->AddTo(mounts); }

 private:
  Fd OpenOfInit(std::string_view name) const;
  void ProtectDevices() const;
  v1::Network ReadNetwork() const;

  StandardStreams streams_;
  Tracer tracer_;
  ResourceLimits limits_;
  Bubblewrap bubblewrap_;
  // Held open, so that they can be read when the processes are gone.
  const Fd pid_ = OpenOfInit("ns/pid");
  const Fd network_ = OpenOfInit("ns/net");
  const Fd mount_ = OpenOfInit("ns/mnt");
  const Fd ipc_ = OpenOfInit("ns/ipc");
  const Fd user_ = OpenOfInit("ns/user");
  const Fd interfaces_ = OpenOfInit("net/dev");
  Fd interface_socket_;
  v1::Privileges privileges_;
  std::optional<MountTable> mounts_;
  std::optional<Ending> ending_;
};

}  // namespace evpack::harness
