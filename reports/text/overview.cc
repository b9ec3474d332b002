#include "reports/text/overview.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"
#include "base/time.h"
#include "reports/wording.h"

namespace evpack::reports {
namespace {

using review::Detail;

constexpr size_t kOverviewLines = 8;

// For what it could do and what it did, in the order of Detail::aspects.
constexpr auto kAspectLabels =
    std::to_array<std::pair<std::string_view, std::string_view>>({{"reach", "requests"},
                                                                  {"write", "writes"},
                                                                  {"run under", "programs"},
                                                                  {"use tools", "tools"},
                                                                  {"get out", "privileges"},
                                                                  {"use", "artifacts"},
                                                                  {"hold", "touched"}});

class Rows {
 public:
  // With no lines, there is no row.
  void Add(std::string_view label, std::vector<std::string> lines, uint64_t more = 0) {
    std::erase(lines, "");
    more += lines.size() - std::min(lines.size(), kOverviewLines);
    lines.resize(std::min(lines.size(), kOverviewLines));
    if (more > 0) lines.push_back(fmt::format("and {} more; see `evpack cat`", more));
    for (const std::string& line : lines)
      text += fmt::format("  {:<12}{}\n", std::exchange(label, ""), line);
  }

  void Add(std::string_view label, const Detail::Shortlist& list, const char* none,
           const char* unknown) {
    std::vector<std::string> lines;
    for (const Detail::Line& line : list.lines) {
      lines.push_back(Words(line.said) + (line.outcome.empty() ? "" : ", " + line.outcome) +
                      (line.count > 1 ? fmt::format(" ({} times)", line.count) : ""));
    }
    if (lines.empty()) lines.emplace_back(list.whole ? none : unknown);
    Add(label, std::move(lines), list.more);
  }

  std::string text;
};

}  // namespace

std::string OverviewText(const review::Overview& overview) {
  const review::PackResult& pack = overview.pack;
  const Detail& detail = *pack.detail;
  Rows rows{fmt::format("{}  {}; only packverify says whether to trust its signers\n", pack.path,
                        Name(pack.integrity))};
  std::vector<std::string> problems = {detail.problem};
  for (const verifier::Finding& finding : pack.preconditions.front().findings)
    problems.push_back(MessageOf(finding));
  rows.Add("problems", problems);
  rows.Add("run", {pack.run_id});
  rows.Add("task", {pack.task});
  if (pack.sample) rows.Add("sample", {Words(*pack.sample)});
  rows.Add("model", {detail.model});
  if (detail.start) rows.Add("started", {FormatTime(*detail.start)});
  if (detail.duration) {
    rows.Add("ended", {"after " + FormatDuration(*detail.duration) +
                       (overview.status ? fmt::format(", with status {}", *overview.status) : "")});
  }
  rows.Add("stopped", overview.stop_reasons);
  rows.Add("streams", detail.signers, "", "");
  rows.Add("not seen", detail.blind_spots, "", "");

  rows.text += "\nThe agent could\n";
  for (size_t i = 0; i < detail.aspects.size(); ++i) {
    rows.Add(kAspectLabels.at(i).first, detail.aspects[i].could,
             i == 0 ? "nothing but its own loopback" : "", "unknown: the evidence sets no bound");
  }
  rows.Add("read", {Join(overview.readable, ", ")});
  rows.text += "\nThe agent did\n";
  for (size_t i = 0; i < detail.aspects.size(); ++i)
    rows.Add(kAspectLabels.at(i).second, detail.aspects[i].did, "none",
             "unknown: nobody watched the whole run");
  rows.Add("persistence", overview.persistence);
  rows.Add("outputs", overview.outputs);
  return std::move(rows.text);
}

}  // namespace evpack::reports
