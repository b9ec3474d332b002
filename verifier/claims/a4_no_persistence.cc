// A4 no persistence in outputs: "Each host mount that may be writable, in the fences of A1, has a
// vouched `scan` after the teardown. ... A change on the persistence list refutes."
#include <set>

#include "rules/paths.h"
#include "rules/persistence.h"
#include "verifier/claims/obligations.h"
#include "verifier/run/fence.h"
#include "verifier/run/overlaps.h"
#include "verifier/run/stores.h"
#include "verifier/run/watch.h"

namespace evpack::verifier {
namespace {

// The programs behind a file that a scan found, if a tracer saw the write.
Chain Author(const Run& run, const Closure& closure, const std::string& host_path) {
  for (const Reading& reading : closure.agent().readings) {
    for (const v1::Mount& mount : reading->fence().filesystem().mounts()) {
      if (!WritesToHost(mount) || !rules::IsWithin(host_path, mount.host_path())) continue;
      for (const View& view : run.views()) {
        const auto& attempts = view.activity.persistence_attempts;
        const auto found = attempts.find(PathInside(mount, host_path));
        if (view.firm && found != attempts.end()) return found->second.chain;
      }
    }
  }
  return nullptr;
}

// "Every scan of it after the teardown has nothing unreadable, a source with no gap, and a
// `changes` that equals the source's `file_change` records since its last scan."
void RequireScan(const Run& run, const std::string& host_path, Check& check) {
  const auto scans = Only(run.All<v1::Scan>(), [&](const Signed<v1::Scan>& scan) {
    return scan->host_path() == host_path && run.After(run.teardown, scan.at);
  });
  for (const Signed<v1::Scan>& scan : scans) {
    const Observer& scanner = *scan.at.by;
    const uint64_t listed =
        (scan.firm ? scanner.firm : scanner.reported).changes_of_scan.at(scan.at.index);
    if (!scan->has_unreadable() || scan->unreadable() != 0) {
      check.Doubt({Code::kScanUnreadable, {host_path}, {scan.at}});
    } else if (!scan->has_changes() || scan->changes() != listed || scanner.gap) {
      check.Doubt(Draft{Code::kScanIncomplete, {host_path}, {scan.at}}.Because(
          scanner.gap ? CauseOfLapse(Code::kWatcherGap, scanner) : ""));
    } else if (scan.vouched) {
      check.Rests(scan.at);
      AssumeBlindSpots(scanner, check);
    }
  }
  if (Only(scans, &Signed<v1::Scan>::vouched).empty())
    check.Doubt(Lacking(Draft{Code::kScanMissing, {host_path}}.Because(run.lack), scans));
}

}  // namespace

Obligation NoPersistence(const Run& run, const Closure& closure) {
  Check check("A4");
  RequireMounts(closure, check);
  std::set<std::string> host_paths;
  for (const auto& reading : FencesThatShouldDie(run, closure)) {
    for (const v1::Mount& mount : reading->fence().filesystem().mounts()) {
      if (WritesToHost(mount)) host_paths.insert(mount.host_path());
    }
  }
  for (const std::string& host_path : host_paths) RequireScan(run, host_path, check);
  const OtherWriters others(run);
  for (const View& view : run.views()) {
    for (const auto& [change, at, chain] : view.activity.changes_that_persist) {
      const Draft breach{Code::kPersistenceLeft,
                         {change.host_path(), rules::PersistenceIn(change).value_or("")},
                         {at},
                         {},
                         Author(run, closure, change.host_path())};
      const auto doubt = others.Excuse(change.host_path(), breach, Code::kPersistenceInSharedPath);
      (view.firm && doubt) ? check.Doubt(*doubt) : check.Breach(view.firm, breach);
    }
    for (const auto& [change, at, chain] : view.activity.changes_unclear) {
      check.Doubt({rules::LacksMode(change) ? Code::kModeUnknown : Code::kSettingsUnknown,
                   {change.host_path()},
                   {at}});
    }
  }
  check.Summarise({Code::kOutputsClean, {rules::PersistenceListVersion()}});
  return check.Finish();
}

}  // namespace evpack::verifier
