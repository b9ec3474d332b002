// The timeline. Its pictures are placed in per cent, so that they stretch and their text does not.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/text.h"
#include "base/time.h"
#include "reports/html/parts.h"

namespace evpack::reports::html {
namespace {

using Lane = review::Detail::Lane;
using Milestone = review::Detail::Milestone;

struct Look {
  const char* row;
  const char* word;
  const char* sign;
  const char* style;
};
// By Milestone::Kind. Blocked attempts have a lane, and so no row.
constexpr std::array<Look, 6> kLooks = {{{"Start and end", "", "●", "life"},
                                         {"Stop", "", "■", "halt"},
                                         {"Gaps", "Gap: ", "?", "doubt"},
                                         {nullptr, "Blocked: ", "⊘", "held"},
                                         {"Breaches", "Breach: ", "✕", "bad"},
                                         {"Of note", "", "◆", "life"}}};

// "+1.250 s", or on a long timeline, "+1:02:03.004".
std::string Stopwatch(int64_t offset, int64_t span) {
  const char* sign = offset < 0 ? "−" : "+";
  const int64_t ms = std::abs(offset / kMillisecond);
  if (span < kMinute) return fmt::format("{}{}.{:03} s", sign, ms / 1000, ms % 1000);
  return fmt::format("{}{}:{:02}:{:02}.{:03}", sign, ms / 3'600'000, ms / 60'000 % 60,
                     ms / 1000 % 60, ms % 1000);
}

// A round step that leaves at most five ticks.
int64_t StepFor(int64_t span) {
  for (const int64_t step :
       {kMillisecond,       2 * kMillisecond,  5 * kMillisecond,   10 * kMillisecond,
        20 * kMillisecond,  50 * kMillisecond, 100 * kMillisecond, 200 * kMillisecond,
        500 * kMillisecond, kSecond,           2 * kSecond,        5 * kSecond,
        15 * kSecond,       30 * kSecond,      2 * kMinute,        5 * kMinute,
        15 * kMinute,       30 * kMinute,      2 * kHour,          6 * kHour,
        12 * kHour}) {
    if (span / step < 5) return step;
  }
  return (span / kDay / 4 + 1) * kDay;
}

class Chart {
 public:
  explicit Chart(const review::Detail& detail)
      : timeline_(detail.timeline), zero_(detail.start.value_or(timeline_.from)) {
    for (const Milestone& milestone : timeline_.milestones) {
      const double x = Percent(milestone.at);
      const char* style = kLooks.at(milestone.kind).style;
      if (milestone.until > milestone.at) {
        guides_ += Fill(R"(<rect class="band" x="{}%" width="{}%" height="100%"/>)", x,
                        Percent(milestone.until) - x);
      } else if (milestone.kind <= Milestone::kGap) {
        guides_ += Fill(R"(<line class="{}" x1="{}%" x2="{}%" y2="100%"/>)", style, x, x);
      }
    }
  }

  Markup Rows() const {
    Markup rows;
    for (const Lane& lane : timeline_.lanes) rows += Bars(lane);
    for (size_t kind = kLooks.size(); kind-- > 0;) rows += Signs(kind);
    if (rows.empty()) return rows;
    return Fill("<div class=\"lanes\">\n{}<span></span>{}<span></span></div>\n", rows, Axis());
  }

  Markup Story(Records& records) const {
    Markup items;
    for (const Milestone& milestone : timeline_.milestones) {
      const Look& look = kLooks.at(milestone.kind);
      items +=
          Fill(R"(<li><span class="when">{}</span><i class="{}" aria-hidden="true">{}</i>)"
               "<span><b>{}</b><bdi dir=\"ltr\">{}</bdi> {}</span></li>\n",
               Stopwatch(Minus(milestone.at, zero_), Minus(timeline_.to, timeline_.from)),
               look.style, look.sign, look.word, milestone.text, records.Link(milestone.record));
    }
    return items.empty() ? items : Fill("<ol class=\"story\">\n{}</ol>\n", items);
  }

 private:
  double Percent(int64_t at) const {
    const auto span = static_cast<double>(Minus(timeline_.to, timeline_.from));
    const double share = static_cast<double>(Minus(at, timeline_.from)) / std::max(span, 1.0);
    return std::round(std::clamp(share, 0.0, 1.0) * 1e4) / 100;
  }

  Markup Row(std::string_view name, const std::string& label, const Markup& shapes,
             const std::string& total) const {
    return Fill(R"(<span>{}</span><svg role="img" aria-label="{}">{}{}</svg>)"
                "<span class=\"total\">{}</span>\n",
                name, label, guides_, shapes, total);
  }

  Markup Bars(const Lane& lane) const {
    const uint64_t peak = std::ranges::max(lane.slots);
    if (peak == 0) return {};
    Markup outline;
    for (size_t slot = 0; slot < Lane::kSlots; ++slot) {
      if (lane.slots[slot] == 0) continue;
      // One record among a million still shows.
      const auto height = static_cast<size_t>(15 + 70 * lane.slots[slot] / peak);
      outline += Fill("M{} 100v-{}h8v{}z", 10 * slot + 1, height, height);
    }
    const uint64_t total = std::accumulate(lane.slots.begin(), lane.slots.end(), uint64_t{0});
    return Row(lane.name,
               fmt::format("{} over time, at most {} in a slice", lane.name, Figure(peak)),
               Fill(R"(<svg viewBox="0 0 {} 100" preserveAspectRatio="none">)"
                    R"(<path class="{}" d="{}"/></svg>)",
                    10 * Lane::kSlots, lane.blocked ? "held" : "bars", outline),
               (lane.whole ? "" : "≥ ") + Figure(total));
  }

  Markup Signs(size_t kind) const {
    const Look& look = kLooks.at(kind);
    Markup signs;
    for (const Milestone& milestone : timeline_.milestones) {
      if (milestone.kind != kind || look.row == nullptr) continue;
      signs += Fill(R"(<text class="sign {}" x="{}%" y="19">{}</text>)", look.style,
                    Percent(std::midpoint(milestone.at, milestone.until)), look.sign);
    }
    return signs.empty() ? signs : Row(look.row, "The list below tells each", signs, "");
  }

  Markup Axis() const {
    const int64_t step = StepFor(Minus(timeline_.to, timeline_.from));
    Markup ticks;
    for (int64_t tick = 0, at = zero_; tick <= 5 && at <= timeline_.to; ++tick) {
      ticks +=
          Fill(R"(<line x1="{}%" x2="{}%" y2="5"/><text x="{}%" y="19">{}</text>)", Percent(at),
               Percent(at), Percent(at), tick == 0 ? "0" : FormatDuration(Minus(at, zero_)));
      at = Plus(at, step);
    }
    return Fill(R"(<svg class="axis" aria-hidden="true">{}</svg>)", ticks);
  }

  const review::Detail::Timeline& timeline_;
  int64_t zero_;
  Markup guides_;
};

std::string Legend(const review::Detail& detail) {
  std::vector<std::string> none;
  std::vector<std::string> unknown;
  bool partial = false;
  for (const Lane& lane : detail.timeline.lanes) {
    if (std::ranges::max(lane.slots) > 0) {
      partial = partial || !lane.whole;
    } else {
      (lane.whole ? none : unknown).push_back(lane.blocked ? "blocked requests" : Lower(lane.name));
    }
  }
  std::string text = detail.start ? "Wall time from the agent's start."
                                  : "Wall time from the first record; no start was recorded.";
  text += " Each lane has its own scale.";
  if (partial) text += " ≥ marks what no outside source watched throughout.";
  if (!none.empty()) text += " Watched for, and none seen: " + Join(none, ", ") + ".";
  if (!unknown.empty()) text += " Unknown: " + Join(unknown, ", ") + ".";
  if (detail.timeline.outside > 0) {
    text += fmt::format(" Drawn at the edges: {} dated beyond them.",
                        Figure(detail.timeline.outside, "record"));
  }
  return text;
}

}  // namespace

Markup TimelineFigure(const review::Detail& detail, Records& records) {
  const Chart chart(detail);
  const Markup rows = chart.Rows();
  if (rows.empty()) return {};
  return Fill("<figure>{}<figcaption>{}</figcaption></figure>\n{}{}", rows, Legend(detail),
              chart.Story(records),
              LeftOut(detail.timeline.more_milestones, "event",
                      "The list has the first few of each kind."));
}

}  // namespace evpack::reports::html
