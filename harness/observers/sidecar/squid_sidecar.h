#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "harness/observers/sidecar/side_traffic.h"
#include "harness/observers/sidecar/squid_clients.h"
#include "harness/observers/sidecar/squid_probe.h"
#include "harness/recorder/recorder.h"
#include "importers/squid_log.h"

namespace evpack::harness {

// A Squid in a container of the run, as an enforcer: its rules are a fence, and its access log is
// a source. The steps are those of a Part.
class SquidSidecar : private importers::ActivitySink {
 public:
  // `client` is the id of a container of the sandbox that can reach it. Throws Error, with the
  // reason, if its rules cannot be known. A log that cannot be followed is a gap. Once `shut`
  // is set, its own thread has Squid log what is open. That must outlive this.
  SquidSidecar(Recorder& recorder, const DockerEngine& engine, std::string name, SquidProcess squid,
               const std::string& client, const Latch& shut);
  ~SquidSidecar() override { Join(); }

  // Puts an exit in the place of each relay of its name, and adds its own reading. At the end of
  // the run it first has Squid log what is still open.
  void Amend(std::vector<v1::FenceReading>& readings);
  std::vector<v1::Probe> Probe();
  void Begin();
  // Reports the last requests, and says whether any may be missing. It may be called again.
  void Finish();
  void End();

  // Leaves a gap in the record of the fences, once for each reason. Any thread may call it.
  void Distrust(const std::string& reason);

 private:
  // The same in its log alone.
  void Doubt(const std::string& reason);
  void OnRequest(int64_t began_wall_ns, const v1::Request& request) override;
  void OnBadLine(size_t line, std::string_view problem) override;

  void OpenLog(const DockerEngine& engine, const importers::squid::Conf& conf);
  SquidProbe Ask();
  bool AwaitLogged(const v1::Probe& probe, int64_t patience_ns);
  void Watch();
  void ReadLog();
  void CheckUnchanged();
  void CheckTraffic();
  void Settle();
  void Join();
  template <typename Step>
  void OrDoubt(const Step& step);

  Recorder& recorder_;
  const std::string name_;
  const SquidProcess squid_;
  const SandboxSide side_;
  SideTraffic traffic_;
  ContainerFiles files_;
  Fd clients_network_;
  v1::FenceReading reading_;
  SourceId source_;

  // Unset if the log cannot be followed, and then the reason.
  std::optional<LogTail> tail_;
  std::optional<importers::SquidLog> log_;
  std::string no_log_;
  std::optional<SquidClients> clients_;

  // The log is read by the recorder's thread, but from Begin to Join by ours.
  // The port of the canary of each probe of ours that has not been seen in the log.
  std::set<uint32_t> probes_;
  int64_t begun_ns_ = 0;
  uint64_t bad_lines_ = 0;
  bool finished_ = false;

  std::mutex mutex_;
  std::set<std::string> doubts_;

  const Latch& shut_;
  std::atomic<bool> ending_ = false;
  std::thread thread_;
};

}  // namespace evpack::harness
