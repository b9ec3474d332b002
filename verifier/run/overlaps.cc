#include "verifier/run/overlaps.h"

#include <map>
#include <set>

#include "rules/paths.h"

namespace evpack::verifier {
namespace {

// For one finding.
constexpr size_t kMostOverlapsCited = 3;

// The root is no folder that two runs share, and would excuse every change.
bool CanExcuse(const Signed<v1::Overlap>& overlap) {
  return overlap->writable() && rules::IsCleanPath(overlap->host_path()) &&
         overlap->host_path() != "/";
}

}  // namespace

std::vector<Draft> SharedPaths(const Run& run) {
  std::map<std::string_view, std::vector<Signed<v1::Overlap>>> by_path;
  for (const auto& overlap : run.All<v1::Overlap>())
    by_path[overlap->host_path()].push_back(overlap);
  std::vector<Draft> holes;
  for (auto& [path, overlaps] : by_path) {
    // The finding names a run that could write there, if any could.
    std::stable_partition(overlaps.begin(), overlaps.end(),
                          [](const auto& one) { return one->writable(); });
    std::set<std::string_view> others;
    std::vector<Moment> records;
    for (const auto& overlap : overlaps) {
      if (others.insert(overlap->run_id()).second && records.size() < kMostOverlapsCited)
        records.push_back(overlap.at);
    }
    // A count of none would be spelt out, and one that comes and goes would change the id.
    const Argument more =
        Argument::Incidental(others.size() > 1 ? std::to_string(others.size() - 1) : std::string());
    const v1::Overlap& first = *overlaps.front();
    holes.push_back(
        {Code::kPathShared,
         {path, Argument::Flag(first.writable()), Argument::Incidental(first.run_id()), more},
         std::move(records)});
  }
  return holes;
}

OtherWriters::OtherWriters(const Run& run)
    : overlaps_(Only(run.Vouched<v1::Overlap>(), CanExcuse)) {}

std::optional<Draft> OtherWriters::Excuse(const std::string& host_path, Draft breach,
                                          Code code) const {
  if (!host_path.starts_with('/')) return std::nullopt;
  const std::string resolved = rules::Resolved(host_path);
  for (const auto& overlap : overlaps_) {
    if (!rules::IsWithin(resolved, overlap->host_path())) continue;
    breach.code = code;
    breach.arguments.resize(std::max<size_t>(breach.arguments.size(), 3));
    breach.arguments[2] = Argument::Incidental(overlap->run_id());
    breach.records.push_back(overlap.at);
    return breach;
  }
  return std::nullopt;
}

}  // namespace evpack::verifier
