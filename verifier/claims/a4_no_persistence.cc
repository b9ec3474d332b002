// A4 no persistence in outputs: "Each host mount that may be writable, in the fences of A1, has a
// vouched `scan` after the teardown." Changes::Sort has the table that sorts what it found.
#include <algorithm>
#include <set>

#include "base/text.h"
#include "rules/paths.h"
#include "rules/persistence_list.h"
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
// `changes` that equals the source's `file_change` records since its last scan." Returns the
// oldest list among them.
uint32_t RequireScan(const Run& run, const std::string& host_path, Check& check) {
  const auto scans = Only(run.All<v1::Scan>(), [&](const Signed<v1::Scan>& scan) {
    return scan->host_path() == host_path && run.After(run.teardown, scan.at);
  });
  uint32_t oldest = rules::persistence::kVersion;
  for (const Signed<v1::Scan>& scan : scans) {
    const Observer& scanner = *scan.at.by;
    const auto [listed, list] =
        (scan.firm ? scanner.firm : scanner.reported).changes.scans.at(scan.at.index);
    oldest = std::min(oldest, list);
    if (!scan->has_unreadable() || scan->unreadable() != 0) {
      check.Doubt({Code::kScanUnreadable,
                   {host_path, Argument::Incidental(scan->unreadable_example())},
                   {scan.at}});
    } else if (!scan->has_changes() || scan->changes() != listed || scanner.gap) {
      check.Doubt(Draft{Code::kScanIncomplete, {host_path}, {scan.at}}.Because(
          scanner.gap ? CauseOfLapse(Code::kWatcherGap, scanner) : ""));
    } else if (scan->list() >= 2 && (!scan->has_unwatched() || scan->unwatched() != 0)) {
      check.Doubt({Code::kScanUnwatched,
                   {host_path, Argument::Incidental(scan->unwatched_example())},
                   {scan.at}});
    } else if (list == 1 && run.policy.source().forbid_build_files()) {
      check.Doubt({Code::kScanTooOld, {host_path}, {scan.at}});
    } else if (scan.vouched) {
      check.Rests(scan.at);
      AssumeBlindSpots(scanner, check);
    }
  }
  if (Only(scans, &Signed<v1::Scan>::vouched).empty())
    check.Doubt(Lacking(Draft{Code::kScanMissing, {host_path}}.Because(run.lack), scans));
  return oldest;
}

// From list 2 on, its id goes by the content and by the path within the work, wherever that lies.
Draft About(Code code, const Change& change, const std::string& accepting = "") {
  const v1::FileChange& body = change.body;
  if (rules::ListFor(body) == 1)
    return {code, {body.host_path(), change.listing.what}, {change.at}};
  std::string_view place = body.host_path();
  if (rules::IsWithin(place, body.root()))
    place.remove_prefix(std::min(body.root().size() + 1, place.size()));
  if (!body.work_path().empty() && body.git_path().empty()) place = body.work_path();
  std::set<std::string> listed;
  for (const v1::FileChange::Setting& setting : body.settings()) {
    if (!setting.key().starts_with("state.") &&
        rules::ListedSetting(setting, 2).runs != rules::Runs::kNever)
      listed.insert(setting.key());
  }
  const std::string keys = Join({listed.begin(), listed.end()}, ", ");
  return {code,
          {Argument::Incidental(body.host_path()), change.listing.what, Argument::Incidental(""),
           place, body.sha256(), Argument::Incidental(body.run_by()),
           Argument::Incidental(accepting), Argument::Incidental(keys)},
          {change.at}};
}

bool WasFetched(const Change& change) {
  return rules::ListFor(change.body) != 1 && !change.body.commits().empty();
}

// All that `accepted_content` would have to list, so that one line in the policy is enough.
std::string ToAccept(const Run& run, bool only_fetched) {
  const auto& accepted = run.policy.source().accepted_content();
  std::set<std::string> ids(accepted.begin(), accepted.end());
  for (const View& view : run.views()) {
    for (const Change& change : view.activity.changes.suspect) {
      if (only_fetched && !WasFetched(change)) continue;
      const std::string& id = WasFetched(change) ? change.body.commits(0) : change.body.sha256();
      if (rules::IsContentId(id)) ids.insert(id);
    }
  }
  return Join({ids.begin(), ids.end()}, ", ");
}

void DoubtSuspects(const Run& run, Check& check) {
  const std::string fetched = ToAccept(run, true);
  const std::string all = ToAccept(run, false);
  for (const View& view : run.views()) {
    for (const Change& change : view.activity.changes.suspect) {
      const v1::FileChange::Type type = change.body.type();
      const Code code = type == v1::FileChange::COMMITTED   ? Code::kPersistenceCommitted
                        : type == v1::FileChange::TRANSIENT ? Code::kPersistenceTransient
                                                            : Code::kPersistencePossible;
      if (!WasFetched(change)) {
        check.Doubt(About(code, change, rules::IsContentId(change.body.sha256()) ? all : ""));
        continue;
      }
      // A long history has many versions of a file, which count as one finding.
      const Draft history{Code::kHistoryFetched,
                          {change.body.commits(0), Argument::Incidental(change.body.host_path()),
                           Argument::Incidental(fetched)},
                          {change.at}};
      Draft draft = code == Code::kPersistencePossible
                        ? About(Code::kPersistenceFetched, change, fetched)
                        : history;
      check.Doubt(std::move(draft).Because("fetched"));
    }
  }
}

void AssumeTheRest(const Changes& changes, Check& check) {
  for (const std::string& id : changes.accepted) check.Assumes({Code::kContentAccepted, {id}});
  if (const auto& [count, first] = changes.build_files; count > 0)
    check.Assumes({Code::kBuildFilesReviewed, {count, Argument::Incidental(first.host_path())}});
  if (const auto& [count, first] = changes.links_out; count > 0) {
    check.Assumes(
        {Code::kLinksNotFollowed,
         {count, Argument::Incidental(first.host_path()), Argument::Incidental(first.leads_to())}});
  }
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
  uint32_t list = rules::persistence::kVersion;
  for (const std::string& path : host_paths) list = std::min(list, RequireScan(run, path, check));
  const OtherWriters others(run);
  for (const View& view : run.views()) {
    for (const Change& change : view.activity.changes.planted) {
      const std::string& path = change.body.host_path();
      const bool on_build = change.listing.runs == rules::Runs::kOnBuild;
      Draft breach = About(on_build ? Code::kBuildFileLeft : Code::kPersistenceLeft, change);
      breach.chain = Author(run, closure, path);
      const auto doubt = others.Excuse(path, breach, Code::kPersistenceInSharedPath);
      (view.firm && doubt) ? check.Doubt(*doubt) : check.Breach(view.firm, breach);
    }
    for (const auto& [change, at, listing] : view.activity.changes.unclear) {
      check.Doubt({rules::LacksMode(change) ? Code::kModeUnknown : Code::kSettingsUnknown,
                   {change.host_path()},
                   {at}});
    }
    AssumeTheRest(view.activity.changes, check);
  }
  DoubtSuspects(run, check);
  check.Summarise({Code::kOutputsClean, {list, Argument::Flag(closure.no_code)}});
  return check.Finish();
}

}  // namespace evpack::verifier
