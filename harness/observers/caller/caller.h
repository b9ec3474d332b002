#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "harness/folder/supervisor.h"
#include "harness/observers/caller/line_protocol.h"

// Who may say what in a watched run.
namespace evpack::harness {

// Out of the way of the ids that a caller gives its own sources.
inline constexpr uint32_t kWatcherSourceId = 10000;

// Without containers it covers nothing.
v1::Source WatcherSource(bool has_containers);

// The folder's plan, with the caller's values in place of its own, and the caller's lists added.
v1::Plan MergePlans(v1::Plan folder, const v1::Plan& caller);

// The caller's sources, of which this declares the first. A source watches only if it ends after
// the teardown, which the caller cannot arrange, so each `source_end` is held back until then.
class CallerSources {
 public:
  // `lines` must outlive this.
  explicit CallerSources(LineProtocol& lines);

  // Throws Error for a record that only the watcher may write, or that `lines` refuses.
  void Append(v1::Record& record);
  // A source that the caller did not end has lost nothing, since the caller asked for the seal.
  void End();

 private:
  LineProtocol& lines_;
  uint32_t latest_;
  std::map<uint32_t, v1::SourceEnd> endings_;
};

}  // namespace evpack::harness
