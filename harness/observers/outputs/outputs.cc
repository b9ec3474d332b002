#include "harness/observers/outputs/outputs.h"

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"

namespace evpack::harness {

Outputs::Outputs(Recorder& recorder, const std::vector<MountedPath>& paths)
    : recorder_(recorder), sharing_(recorder.folder().Live(), recorder.id(), paths) {}

void Outputs::Describe() {
  MountedTrees mounts;
  for (const auto& add : mounts_) add(mounts);
  if (!mounts.writable.empty()) live_scan_ = &scan_.emplace(mounts);
}

void Outputs::Begin() {
  if (!std::exchange(begun_, true)) sharing_.Begin();
  Record(sharing_.Take());
}

// Not after a stop, whose confirmation must wait for no file.
void Outputs::Follow() {
  if (!recorder_.started() || recorder_.stop_reason() || MonoNow() < next_look_ns_) return;
  next_look_ns_ = MonoNow() + kSecond;
  Record(sharing_.Take());
}

void Outputs::End() {
  if (scan_) {
    scan_->Compare([this](v1::Record& record) {
      if (record.has_file_change()) ++changes_;
      recorder_.Append(recorder_.own(), std::move(record));
      recorder_.journal().AwaitTurn();
    });
  }
  // Last, since a run that began during the scan may have changed what it found.
  Record(sharing_.Leave());
}

void Outputs::Record(const std::vector<v1::Overlap>& overlaps) {
  for (const v1::Overlap& overlap : overlaps) {
    recorder_.Append(overlap);
    if (std::exchange(warned_, true)) continue;
    if (overlap.run_id().empty()) {
      recorder_.tell()(fmt::format(
          "warning: the agent can write to {}, where runs find each other, so `reach` and "
          "`artifacts` will be unproven; mount a folder below it instead",
          Printable(overlap.host_path())));
      continue;
    }
    recorder_.tell()(fmt::format(
        "warning: {} is shared with the live run {:.8}, so `reach` and `artifacts` will be "
        "unproven; give each run a folder of its own, as `evpack run --fresh` does",
        Printable(overlap.host_path()), overlap.run_id()));
  }
}

}  // namespace evpack::harness
