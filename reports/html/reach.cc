// The picture of what the agent could reach: left to right where there is room, else stacked.
#include <algorithm>

#include "reports/html/parts.h"

namespace evpack::reports::html {
namespace {

using verifier::Verdict;
using MapNodes = std::vector<review::Detail::MapNode>;

constexpr int kBoxHeight = 50;
constexpr int kRowHeight = 64;
constexpr int kColumnGap = 48;
constexpr int kPadding = 12;
// No common monospace font is wider at the style sheet's size.
constexpr int kLetterWidth = 8;
constexpr int kWidestPicture = 1100;
constexpr int kStackWidth = 300;
constexpr int kStackIndent = 22;

struct Box {
  int x = 0;
  int y = 0;
  int width = 0;
  int depth = 0;
};

// Beyond two bytes, a character may be twice as wide.
int ColumnsOf(char byte) {
  const auto value = static_cast<unsigned char>(byte);
  return value >= 0xe0 ? 2 : (value & 0xc0U) == 0x80 ? 0 : 1;
}

int ColumnsOf(std::string_view text) {
  int columns = 0;
  for (const char byte : text) columns += ColumnsOf(byte);
  return columns;
}

// It keeps the end, where a host name says whose it is.
std::string Fitted(std::string_view text, int width) {
  const int room = (width - 2 * kPadding) / kLetterWidth;
  int columns = ColumnsOf(text);
  if (columns <= room) return std::string(text);
  while (!text.empty() && (columns >= room || ColumnsOf(text[0]) == 0)) {
    columns -= ColumnsOf(text[0]);
    text.remove_prefix(1);
  }
  return "…" + std::string(text);
}

std::string Caption(const review::Detail::MapNode& place) {
  if (place.at_end == Verdict::kProven) return place.note;
  return std::string(Sign(place.at_end)) + " " + place.note;
}

class Drawing {
 public:
  Drawing(const MapNodes& places, bool stacked)
      : places_(places), stacked_(stacked), boxes_(places.size()) {
    Arrange(0, 0);
    if (stacked) return;
    std::vector<int> widths(places.size());
    for (size_t i = 0; i < places.size(); ++i) {
      const int text = std::max(std::min(ColumnsOf(places[i].name), 30) * kLetterWidth,
                                ColumnsOf(Caption(places[i])) * (kLetterWidth - 1));
      widths[boxes_[i].depth] = std::max(widths[boxes_[i].depth], text + 2 * kPadding);
    }
    for (size_t i = 0; i < places.size(); ++i) {
      const Box& parent = boxes_[places[i].parent];
      boxes_[i].x = i == 0 ? 0 : parent.x + parent.width + kColumnGap;
      boxes_[i].width = widths[boxes_[i].depth];
    }
  }

  int Width() const {
    int width = 0;
    for (const Box& box : boxes_) width = std::max(width, box.x + box.width);
    return width + 4;
  }

  Markup Svg(const char* style, const std::string& label) const {
    Markup shapes;
    // What matters most is drawn last, on top of any line that it shares.
    for (const Verdict verdict : {Verdict::kProven, Verdict::kUnproven, Verdict::kRefuted}) {
      for (size_t i = 1; i < places_.size(); ++i) {
        if (places_[i].on_path == verdict) shapes += Arrow(i);
      }
    }
    for (size_t i = 0; i < places_.size(); ++i) shapes += Plate(i);
    const int height = rows_ * kRowHeight - (kRowHeight - kBoxHeight) + 4;
    return Fill(R"(<svg class="map {}" role="img" aria-label="{}" width="{}" height="{}" )"
                "viewBox=\"-2 -2 {} {}\">\n{}</svg>\n",
                style, label, Width(), height, Width(), height, shapes);
  }

 private:
  void Arrange(size_t at, int depth) {
    const int first = rows_;
    if (stacked_) ++rows_;
    for (size_t child = at + 1; child < places_.size(); ++child) {
      if (places_[child].parent == at) Arrange(child, depth + 1);
    }
    if (rows_ == first) ++rows_;
    const int y = stacked_ ? first * kRowHeight : (first + rows_ - 1) * kRowHeight / 2;
    boxes_[at] = {depth * kStackIndent, y, kStackWidth - depth * kStackIndent, depth};
  }

  Markup Arrow(size_t at) const {
    const Box& from = boxes_[places_[at].parent];
    const Box& to = boxes_[at];
    const int y = to.y + kBoxHeight / 2;
    const int bend = to.x - kColumnGap / 2 - 4;
    const int level = from.y + kBoxHeight / 2;
    const Markup route = stacked_
                             ? Fill("M{} {}V{}H{}", from.x + 8, from.y + kBoxHeight, y, to.x - 7)
                             : Fill("M{} {}C{} {} {} {} {} {}", from.x + from.width, level,
                                    bend + 6, level, bend - 6, y, to.x - 8, y);
    return Fill(
        R"(<g class="arrow {}{}"><path d="{}"/><path class="tip" d="M{} {}l-9 -5v10z"/></g>)"
        "\n",
        Tone(places_[at].on_path), places_[at].certain ? "" : " maybe", route, to.x - 1, y);
  }

  // The inner <svg> clips text that a font sets wider than was reckoned.
  Markup Plate(size_t at) const {
    const auto& place = places_[at];
    const Box& box = boxes_[at];
    const Markup frame =
        Fill(R"(x="{}" y="{}" width="{}" height="{}")", box.x, box.y, box.width, kBoxHeight);
    return Fill(R"(<g class="place {}{}"><title>{}</title><rect {} rx="7"/><svg {}>)"
                R"(<text x="12" y="21">{}</text><text class="role" x="12" y="38">{}</text>)"
                "</svg></g>\n",
                Tone(place.on_path), place.at_end == Verdict::kProven ? "" : " end", place.name,
                frame, frame, Fitted(place.name, box.width), Caption(place));
  }

  const MapNodes& places_;
  bool stacked_;
  std::vector<Box> boxes_;
  int rows_ = 0;
};

Markup InWords(const MapNodes& places, size_t at) {
  Markup children;
  for (size_t child = at + 1; child < places.size(); ++child) {
    if (places[child].parent == at) children += InWords(places, child);
  }
  return Fill("<li>{}<code>{}</code>: {}{}</li>\n", places[at].certain ? "" : "possibly ",
              places[at].name, Caption(places[at]),
              children.empty() ? children : Fill("<ul>{}</ul>", children));
}

std::string Alternative(const MapNodes& places) {
  const Verdict worst = places[0].on_path;
  if (worst == Verdict::kProven) return "No finding marks any path from the agent.";
  auto at = static_cast<size_t>(std::ranges::find(places, worst, &MapNodes::value_type::at_end) -
                                places.begin());
  std::string way;
  for (; at != 0; at = places[at].parent) way.insert(0, ", then " + places[at].name);
  return (worst == Verdict::kRefuted ? "An offending path: agent" : "A path in doubt: agent") + way;
}

Markup Key(const MapNodes& places) {
  const auto any = [&](auto test) { return std::any_of(places.begin() + 1, places.end(), test); };
  Markup key;
  const auto add = [&](const char* style, const char* meaning) {
    key += Fill(R"(<span><svg class="arrow {}" width="28" height="10" aria-hidden="true">)"
                R"(<path d="M0 5H28"/></svg> {}</span>)",
                style, meaning);
  };
  if (any([](const auto& place) { return place.on_path == Verdict::kRefuted; }))
    add("bad", "✕ offending path");
  if (any([](const auto& place) { return place.on_path == Verdict::kUnproven; }))
    add("doubt", "? path in doubt");
  if (any([](const auto& place) { return place.on_path == Verdict::kProven; }))
    add("good", "path with no finding");
  if (any([](const auto& place) { return !place.certain; })) add("maybe", "possible, not certain");
  return key;
}

}  // namespace

Markup ReachFigure(const review::Detail& detail) {
  const MapNodes& places = detail.map;
  if (places.empty()) return {};
  const std::string label = Alternative(places);
  const Drawing wide(places, false);
  const bool fits = wide.Width() <= kWidestPicture;
  Markup pictures = Drawing(places, true).Svg(fits ? "stacked" : "only", label);
  if (fits) pictures += wide.Svg("wide", label);
  const Markup key = places.size() == 1
                         ? Fill("Its recorded fence lets nothing through to any other system.")
                         : Key(places);
  return Fill(
      "<figure>{}<figcaption class=\"key\">{}</figcaption></figure>\n{}"
      "<details class=\"words\"><summary>The picture as text</summary><p>It shows one "
      "path to each place; there may be others.</p><ul>{}</ul></details>\n",
      pictures, key, LeftOut(detail.more_nodes, "place", "The worst paths come first."),
      InWords(places, 0));
}

}  // namespace evpack::reports::html
