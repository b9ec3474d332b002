#include "verifier/evidence/changes.h"

#include <algorithm>
#include <utility>

#include "rules/paths.h"
#include "verifier/evidence/capacity.h"
#include "verifier/policy.h"

namespace evpack::verifier {
namespace {

using rules::Runs;

// A key by which the paths at or below any one folder sort next to each other.
std::string PlaceInTree(const Change& change) {
  if (!change.body.host_path().starts_with('/')) return "";
  return rules::Resolved(change.body.host_path()) + "/";
}

// Of those past the limit, the first and the last by path are kept. If both are in one folder then
// so are all, so a flood of changes that may be another run's hides none outside it.
void KeepExample(std::vector<Change>& examples, Change change) {
  if (examples.size() < kMostExamples) return examples.push_back(std::move(change));
  if (examples.size() == kMostExamples) return examples.resize(kMostExamples + 2, change);
  const std::string place = PlaceInTree(change);
  if (place < PlaceInTree(examples[kMostExamples])) examples[kMostExamples] = change;
  if (place > PlaceInTree(examples.back())) examples.back() = std::move(change);
}

void CountIn(Changes::Tally& tally, const v1::FileChange& change) {
  if (tally.count++ == 0) tally.first = change;
}

bool IsApproved(const std::string& path, const Policy& policy) {
  return policy.IsOutput(path.starts_with('/') ? rules::Resolved(path) : path);
}

}  // namespace

void Changes::Add(const v1::FileChange& change, const Moment& at, const Policy& policy) {
  ++pending_.count;
  if (rules::ListFor(change) == 1) {
    pending_.any_on_list_1 = true;
  } else if (pending_.roots.size() < 2) {
    pending_.roots.insert(change.root());
  }
  if (!Sort(change, at, policy) && (rules::LacksMode(change) || rules::LacksSettings(change)))
    KeepExample(unclear, {change, at});
  if (change.linked_outside() && !linked_outside) linked_outside = {change, at};
  if (!change.leads_to().empty() && !IsApproved(change.leads_to(), policy))
    CountIn(links_out, change);
  if (change.type() != v1::FileChange::COMMITTED && !IsApproved(change.host_path(), policy))
    KeepExample(outside, {change, at});
}

// The table in A4, row by row.
bool Changes::Sort(const v1::FileChange& change, const Moment& at, const Policy& policy) {
  const rules::Listing listing = rules::ListingOf(change);
  const bool first_list = rules::ListFor(change) == 1;
  const bool hashed = !first_list && !change.sha256().empty();
  const bool there = !rules::IsAbsent(change);
  const auto& commits = change.commits();
  const auto commit =
      std::ranges::find_if(commits, [&](const std::string& id) { return policy.Accepts(id); });
  if (listing.runs == Runs::kNever) {
    if (first_list && there && rules::ListingOf(change, change.host_path()).runs != Runs::kNever)
      KeepExample(pending_.exempt, {change, at});
  } else if (hashed && !change.held_at().empty()) {
    return false;
  } else if (listing.runs == Runs::kOnBuild && !policy.source().forbid_build_files()) {
    CountIn(build_files, change);
  } else if (there && listing.runs != Runs::kPerhaps && (first_list || commits.empty())) {
    KeepExample(planted, {change, at, listing});
    return true;
  } else if (!first_list && commit != commits.end()) {
    accepted.insert(*commit);
  } else if (hashed && policy.Accepts(change.sha256())) {
    accepted.insert(change.sha256());
  } else {
    KeepExample(suspect, {change, at, listing});
  }
  return false;
}

void Changes::Add(const v1::Scan& scan, const Moment& at) {
  Pending since = std::exchange(pending_, {});
  Scanned& scanned =
      scans[at.index] = {since.count, scan.list() >= 2 && !since.any_on_list_1 ? 2U : 1U};
  since.roots.erase(scan.host_path());
  if (!since.roots.empty()) scanned.changes.reset();
  for (Change& change : since.exempt) {
    change.listing = rules::ListingOf(change.body, scan.host_path());
    if (change.listing.runs != Runs::kNever) KeepExample(planted, std::move(change));
  }
  if (since.exempt.size() > kMostExamples && rules::IsCleanPath(scan.host_path()) &&
      rules::IsAmongPackages({scan.host_path()})) {
    scanned.changes.reset();
  }
}

}  // namespace evpack::verifier
