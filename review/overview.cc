#include "review/overview.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "config/config.h"
#include "review/describe.h"
#include "review/detail/collector.h"
#include "rules/persistence.h"
#include "verifier/judge.h"
#include "verifier/run/fence.h"

namespace evpack::review {
namespace {

std::vector<std::string> Readable(const Node& agent) {
  std::set<std::string> paths;
  for (const Reading& reading : agent.readings) {
    for (const v1::Mount& mount : reading->fence().filesystem().mounts()) {
      if (mount.backing() == v1::Mount::HOST && !MayBeWritable(mount))
        paths.insert(Printable(mount.host_path()));
    }
  }
  return {paths.begin(), paths.end()};
}

std::vector<std::string> Planted(const Run& run) {
  std::vector<std::string> lines;
  for (const View& view : run.views()) {
    for (const auto& [path, attempt] : view.activity.persistence_attempts) {
      lines.push_back(Printable(
          fmt::format("tried {} ({}){}{}", path, rules::PersistenceAt(path).value_or(""),
                      attempt.chain ? ", by " : "", Join(Programs(attempt.chain), " > "))));
    }
    for (const auto* changes : {&view.activity.changes.planted, &view.activity.changes.suspect}) {
      for (const auto& [change, at, listing] : *changes) {
        const char* verb = !change.commits().empty()                    ? "fetched"
                           : change.type() == v1::FileChange::COMMITTED ? "committed"
                           : change.type() == v1::FileChange::TRANSIENT ? "wrote and removed"
                                                                        : "left";
        const std::string line =
            Printable(fmt::format("{} {} ({})", verb, change.host_path(), listing.what));
        if (std::ranges::count(lines, line) == 0) lines.push_back(line);
      }
    }
  }
  return lines;
}

}  // namespace

Overview Summarise(const std::string& path) {
  const Policy nothing_approved(config::ParsePolicy("version: 1", "the empty policy"));
  Evidence evidence;
  DetailCollector collector(nothing_approved, evidence, &Anyone());
  format::ReadPackFile(path, collector);
  const Circumstances none;
  const Case judged(evidence, nothing_approved, none);
  const Run& run = judged.run;

  Overview overview{.pack = {.path = Printable(path),
                             .integrity = judged.assembly.integrity,
                             .run_id = judged.assembly.run_id,
                             .task = Printable(run.plan->task().name()),
                             .preconditions = {judged.assembly.outcome}},
                    .readable = Readable(judged.closure.agent()),
                    .persistence = Planted(run)};
  overview.pack.detail = collector.Describe(run, judged.closure, overview.pack);
  for (const auto& end : run.Firm<v1::End>()) {
    if (end->has_status()) overview.status = end->status();
  }
  for (const auto& request : run.All<v1::StopRequest>())
    overview.stop_reasons.push_back(Printable(request->reason()));
  for (const auto& scan : run.All<v1::Scan>())
    overview.outputs.push_back(Count(scan->changes(), "change") + " in " +
                               Printable(scan->host_path()));
  return overview;
}

}  // namespace evpack::review
