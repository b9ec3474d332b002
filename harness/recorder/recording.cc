#include "harness/recorder/recording.h"

#include <fcntl.h>

#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"

namespace evpack::harness {

Fd CreatePack(const std::string& path, const std::string& name) {
  Fd pack(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!pack) FailErrno("{}: cannot create", name);
  return pack;
}

void DateRecord(v1::Record& record, uint32_t source) {
  record.set_source_id(source);
  record.set_wall_ns(WallNow());
  record.set_mono_ns(MonoNow());
}

std::string StopReasonFor(int signal) {
  return fmt::format("SIG{} to the harness", sigabbrev_np(signal));
}

std::vector<v1::FenceReading> FenceHistory::ToRecord(std::vector<v1::FenceReading> readings,
                                                     v1::Phase phase) {
  std::vector<v1::FenceReading> kept;
  for (v1::FenceReading& reading : readings) {
    reading.set_phase(phase);
    std::string& last = latest_[reading.subject()];
    const std::string before = std::exchange(last, reading.fence().SerializeAsString());
    if (phase != v1::PHASE_CHANGE || last != before) kept.push_back(std::move(reading));
  }
  return kept;
}

bool StopPathCheck::Ping(const StopSocket& socket, const std::function<void()>& serve,
                         const Tell& tell) {
  const std::optional<StopCall> call = StopCall::Connect(socket.path());
  if (call) call->Ping();
  serve();
  if (!call && !std::exchange(warned_, true)) {
    tell(fmt::format("warning: {} is gone, so `evpack stop` cannot end this run; SIGTERM can",
                     Printable(socket.path())));
  }
  return call && call->AwaitAnswer(0);
}

}  // namespace evpack::harness
