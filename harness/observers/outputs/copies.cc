#include "harness/observers/outputs/copies.h"

#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "rules/persistence.h"

namespace evpack::harness {

Copies::Copies(Recorder& recorder, const std::vector<std::string>& folders)
    : recorder_(recorder), source_(recorder.Declare(OutsideSource("copies", {}))) {
  for (const std::string& folder : folders) {
    std::error_code error;
    const std::string whole = std::filesystem::canonical(folder, error);
    if (error) Fail("--copies {}: {}; make the folder first", Printable(folder), error.message());
    snapshots_.emplace_back(whole);
    paths_.push_back(whole);
  }
}

void Copies::Describe() {
  for (const std::string& path : paths_) {
    v1::Store store;
    store.set_system("copies");
    store.set_sandbox_owned(false);
    store.set_copied_to(path);
    recorder_.Append(source_, RecordOf(store));
  }
  MountedTrees trees;
  for (const Snapshot& snapshot : snapshots_) trees.writable.push_back(&snapshot);
  scan_.emplace(trees);
}

void Copies::End() {
  if (scan_) {
    scan_->Compare([this](v1::Record& record) {
      if (record.scan().unreadable() > 0) {
        recorder_.AppendGap("a copy of the sandbox's files could not be examined: " +
                            record.scan().unreadable_example());
      } else if (record.has_file_change() &&
                 rules::ListingOf(record.file_change()).runs > rules::Runs::kOnBuild) {
        recorder_.Append(source_, std::move(record));
        recorder_.journal().AwaitTurn();
      }
    });
  }
  recorder_.Append(source_, RecordOf(Dropped(0)));
}

}  // namespace evpack::harness
