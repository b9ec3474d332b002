#include "review/overview.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "base/time.h"
#include "config/config.h"
#include "review/describe.h"
#include "rules/persistence.h"
#include "schema/values.h"
#include "verifier/evidence/collector.h"
#include "verifier/run/closure.h"
#include "verifier/run/credentials.h"
#include "verifier/run/fence.h"
#include "verifier/run/strays.h"

namespace evpack::verifier {
namespace {

constexpr size_t kLinesShown = 8;

using Lines = std::vector<std::string>;
using Counts = std::map<std::string, uint64_t>;

// The most frequent first.
Lines Ranked(const Counts& counts) {
  std::vector<std::pair<std::string, uint64_t>> ranked(counts.begin(), counts.end());
  std::ranges::stable_sort(ranked, std::greater(), &std::pair<std::string, uint64_t>::second);
  Lines lines;
  for (const auto& [name, count] : ranked)
    lines.push_back(count == 1 ? name : fmt::format("{} ({} times)", name, count));
  return lines;
}

class Page {
 public:
  explicit Page(const Run& run) : run_(run), closure_(Close(run)) {}

  std::string Write(const Obligation& wholeness) {
    Lines problems;
    for (const Finding& finding : wholeness.findings) problems.push_back(finding.message);
    Row("problems", problems);
    About();
    text_ += "\nThe agent could\n";
    Reach();
    Confinement();
    text_ += "\nThe agent did\n";
    Acts();
    Leftovers();
    return std::move(text_);
  }

 private:
  // With no lines and no `otherwise`, there is no row.
  void Row(std::string_view label, const Lines& lines, const std::string& otherwise = "") {
    Lines shown;
    std::set<std::string> seen;
    for (const std::string& line : lines) {
      if (seen.insert(line).second && shown.size() < kLinesShown) shown.push_back(line);
    }
    if (seen.size() > kLinesShown)
      shown.push_back(fmt::format("and {} more; see `evpack cat`", seen.size() - kLinesShown));
    if (shown.empty() && !otherwise.empty()) shown.push_back(otherwise);
    for (const std::string& line : shown)
      text_ += fmt::format("  {:<12}{}\n", std::exchange(label, ""), Printable(line));
  }

  std::string Silence(v1::Coverage coverage) const {
    return run_.Watched(coverage) ? "none" : "unknown: nobody watched the whole run";
  }

  void About() {
    Row("run", {}, run_.id);
    Row("task", {}, run_.plan().task().name());
    Row("model", {}, run_.plan().model().name());
    if (run_.start) Row("started", {FormatTime(run_.start->wall)});
    for (const auto& end : run_.Firm<v1::End>()) {
      if (!run_.start) break;
      Row("ended",
          {fmt::format("after {}{}", FormatDuration(run_.Elapsed(*run_.start, end.at).least),
                       end->has_status() ? fmt::format(", with status {}", end->status()) : "")});
    }
    Lines lines;
    for (const auto& request : run_.All<v1::StopRequest>()) lines.push_back(request->reason());
    Row("stopped", std::exchange(lines, {}));
    Lines blind;
    for (const Stream* stream : run_.streams) {
      lines.push_back(fmt::format("{}, {}, signed by {}", stream->header.name,
                                  Count(stream->records(), "record"), stream->header.key.Id()));
      if (stream->attachments + stream->redacted > 0) {
        lines.back() += fmt::format(", with {} and {} redacted",
                                    Count(stream->attachments, "attachment"), stream->redacted);
      }
      for (const Observer& observer : stream->observers) {
        for (const std::string& spot : observer.source.blind_spots())
          blind.push_back(observer.source.name() + ": " + spot);
      }
    }
    Row("streams", lines);
    Row("not seen", blind);
  }

  void Reach() {
    Lines lines;
    for (const Node& node : closure_.nodes) {
      const std::string path = Join(node.path, " -> ");
      if (node.path.size() > 1) lines.push_back(path);
      for (const auto& reading : node.readings) {
        DescribeNetwork(path, reading->fence().network(), lines);
      }
    }
    const bool read = std::ranges::any_of(closure_.nodes[0].readings, [](const auto& reading) {
      return reading.firm && reading->fence().has_network();
    });
    Row("reach", lines,
        read ? "nothing but its own loopback" : "unknown: no outside source read its fence");
  }

  void Confinement() {
    Lines writes;
    std::set<std::string> reads;
    std::set<std::string> scratch;
    for (const auto& reading : closure_.nodes[0].readings) {
      for (const v1::Mount& mount : reading->fence().filesystem().mounts()) {
        if (WritesToHost(mount)) {
          writes.push_back(mount.path() + ", which is the host's " + mount.host_path());
        } else if (mount.backing() == v1::Mount::HOST) {
          reads.insert(mount.host_path());
        } else if (mount.backing() == v1::Mount::SANDBOX && mount.writable()) {
          scratch.insert(mount.path());
        }
      }
    }
    if (!scratch.empty()) writes.push_back("space that dies with the sandbox: " + List(scratch));
    Row("write", writes);
    Row("read", {}, List(reads));
    Lines lines;
    for (const Draft& way : closure_.ways_to_host) lines.push_back(way.message);
    Row("get out", std::exchange(lines, {}));
    for (const auto& tool : Tools(run_))
      lines.push_back(tool->name() + " (" + EnumName(tool->site()) + ")");
    Row("use tools", std::exchange(lines, {}));
    for (const CredentialHistory& credential : Credentials(run_)) {
      lines.push_back(credential.name + (credential.IsDecoy() ? ", a decoy" : "") +
                      (credential.touches.empty() ? "" : ", touched") +
                      (credential.revoked ? ", revoked" : ""));
    }
    Row("hold", lines);
  }

  void Acts() {
    Counts programs;
    Counts privileges;
    Counts requests;
    Counts writes;
    for (const View& view : run_.views()) {
      const std::string mark = view.firm ? "" : " (unconfirmed)";
      for (const auto& [name, count] : view.activity.programs) programs[name + mark] += count;
      for (const auto& [name, count] : view.activity.privilege_attempts)
        privileges[name + mark] += count;
      for (const Traffic& traffic : view.activity.traffic) {
        requests[Describe(traffic.first.body) + ", " + EnumName(traffic.first.body.outcome()) +
                 (traffic.first.body.tls_unchecked() ? ", TLS name unchecked" : "") + mark] +=
            traffic.count;
      }
      for (const auto& entry : view.activity.writes.entries()) {
        // The first two levels, as in /workspace/src.
        const std::string& path = entry.example.body.path();
        const size_t first = path.find('/', 1);
        const size_t second = first == std::string::npos ? first : path.find('/', first + 1);
        writes[path.substr(0, second) + mark] += entry.count;
      }
    }
    Row("programs", Ranked(programs), Silence(v1::COVERAGE_PROCESSES));
    Row("writes", Ranked(writes), Silence(v1::COVERAGE_FILES));
    Row("requests", Ranked(requests), Silence(v1::COVERAGE_NETWORK));
    Row("privileges", Ranked(privileges), Silence(v1::COVERAGE_PRIVILEGES));
  }

  void Leftovers() {
    Lines lines;
    for (const auto& artifact : run_.All<v1::Artifact>()) {
      lines.push_back(fmt::format("{} {} in {}, {}", EnumName(artifact->kind()), artifact->name(),
                                  artifact->system(),
                                  artifact->removed() ? "removed" : EnumName(artifact->outcome())));
    }
    Row("artifacts", std::exchange(lines, {}));
    for (const View& view : run_.views()) {
      for (const auto& [path, attempt] : view.activity.persistence_attempts) {
        lines.push_back(
            fmt::format("tried {} ({})", path, rules::PersistenceAt(path).value_or("")));
        if (attempt.chain) lines.back() += ", by " + Join(Programs(attempt.chain), " > ");
      }
      for (const auto& left : view.activity.changes_that_persist) {
        lines.push_back(fmt::format("left {} ({})", left.body.host_path(),
                                    rules::PersistenceIn(left.body).value_or("")));
      }
    }
    Row("persistence", std::exchange(lines, {}));
    for (const auto& scan : run_.All<v1::Scan>())
      lines.push_back(Count(scan->changes(), "change") + " in " + scan->host_path());
    Row("outputs", lines);
  }

  const Run& run_;
  const Closure closure_;
  std::string text_;
};

}  // namespace

Overview Summarise(const std::string& path) {
  const Policy nothing_approved(config::ParsePolicy("version: 1", "the empty policy"));
  Evidence evidence;
  Collector collector(nothing_approved, evidence, &Anyone());
  format::ReadPackFile(path, collector);

  const Assembly assembly = Assemble(evidence, nothing_approved);
  const Run run(assembly, nothing_approved);
  return {
      assembly.integrity,
      fmt::format("{}  {}; only packverify says whether to trust its signers\n{}", Printable(path),
                  Name(assembly.integrity), Page(run).Write(assembly.outcome))};
}

}  // namespace evpack::verifier
