// The appendix of records, as `evpack cat` gives them but laid out to be read.
#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "base/text.h"
#include "base/time.h"
#include "reports/html/parts.h"
#include "schema/record_json.h"

namespace evpack::reports::html {
namespace {

using Tree = nlohmann::ordered_json;

constexpr size_t kRecordsBudget = 300'000;
constexpr size_t kRecordBudget = 16'000;
// A value of more bytes of JSON is spread over lines.
constexpr size_t kWidestInline = 150;

// Text from the run is quoted unless it is one plain word, so that it cannot pass for structure.
Markup Word(std::string text) {
  const bool plain =
      !text.empty() && text.find_first_of(" \"\\,{}[]") == std::string::npos && text.back() != ':';
  if (plain) return Fill("<bdi>{}</bdi>", text);
  for (size_t at = 0; (at = text.find_first_of("\"\\", at)) != std::string::npos; at += 2)
    text.insert(at, "\\");
  return Fill("\"<bdi>{}</bdi>\"", text);
}

bool IsBytes(const Tree& value) { return value.is_object() && value.contains("hex"); }

std::string FromHex(const std::string& hex) {
  std::string bytes;
  for (size_t at = 0; at + 1 < hex.size(); at += 2)
    bytes += static_cast<char>(std::stoi(hex.substr(at, 2), nullptr, 16));
  return bytes;
}

Markup Inline(const Tree& value) {
  if (value.is_string()) return Word(value.get<std::string>());
  if (IsBytes(value)) return Word(FromHex(value["hex"].get<std::string>()));
  if (!value.is_structured()) return Fill("{}", value.dump());
  Markup items;
  for (const auto& item : value.items()) {
    if (!items.empty()) items += Fill(", ");
    if (value.is_object()) items += Fill("<b>{}:</b> ", item.key());
    items += Inline(item.value());
  }
  return value.is_object() ? Fill("{ {} }", items) : Fill("{}{}]", "[", items);
}

// Returns false if there was no room for it all.
bool Spread(const Tree& value, size_t depth, Markup& lines, bool after_dash = false) {
  for (const auto& item : value.items()) {
    if (lines.size() > kRecordBudget) return false;
    const Tree& part = item.value();
    lines += Fill("{}<b>{}</b>", std::string(std::exchange(after_dash, false) ? 1 : 2 * depth, ' '),
                  value.is_object() ? item.key() + ":" : "-");
    if (!part.is_structured() || IsBytes(part) || part.dump().size() <= kWidestInline) {
      lines += Fill(" {}\n", Inline(part));
      continue;
    }
    if (value.is_object()) lines += Fill("\n");
    if (!Spread(part, depth + 1, lines, value.is_array())) return false;
  }
  return true;
}

Markup Body(const review::Detail::Exhibit& exhibit) {
  Tree tree = Tree::parse(RecordJson("", 0, exhibit.record.get()));
  std::vector<std::string> about;
  if (tree.contains("wall_ns")) {
    const int64_t wall = std::stoll(tree["wall_ns"].get<std::string>());
    about.push_back(FormatTime(wall));
    if (wall >= 0)
      about[0].insert(about[0].size() - 1, fmt::format(".{:03}", wall % kSecond / kMillisecond));
  }
  if (!exhibit.source.empty()) about.push_back("from " + exhibit.source);
  if (!exhibit.firm) about.emplace_back("unconfirmed: it can neither prove nor refute");
  for (const char* key : {"stream", "index", "wall_ns", "mono_ns", "source_id"}) tree.erase(key);
  Markup lines;
  // The heading names the body.
  const bool bare = tree.size() == 1 && tree.front().is_object();
  if (!Spread(bare ? tree.front() : tree, 0, lines) || exhibit.abridged)
    about.emplace_back("abridged");
  Markup body = Fill("<p class=\"note\">{}</p>", Join(about, " · "));
  if (!lines.empty()) body += Fill("<pre>{}</pre>", lines);
  return body;
}

}  // namespace

Records::Records(const review::Detail& detail, std::string anchor) : anchor_(std::move(anchor)) {
  size_t spent = 0;
  for (const review::Detail::Exhibit& exhibit : detail.exhibits) {
    if (spent > kRecordsBudget) break;
    const Markup heading = Fill("<b>{}</b> <bdi>{}</bdi>", exhibit.kind, exhibit.gist);
    const Markup body = Body(exhibit);
    spent += heading.size() + body.size();
    Entry& entry = entries_[exhibit.citation];
    if (entry.body.empty()) {
      entry.heading = heading;
    } else {
      entry.body += Fill("<p>In another stream of this name: {}</p>", heading);
    }
    entry.body += body;
  }
}

std::string Records::Id(const verifier::Citation& record) const {
  return fmt::format("{}-{}-{}", anchor_, record.stream, record.index);
}

Markup Records::Link(const verifier::Citation& record, bool unfold) {
  const std::string name = fmt::format("{}#{}", record.stream, record.index);
  const auto found = entries_.find(record);
  if (found == entries_.end()) {
    lacks_some_ = true;
    return Fill(R"(<span class="cite">{}</span>)", name);
  }
  found->second.linked = true;
  found->second.open = found->second.open || unfold;
  return Fill(R"(<a class="cite" href="#{}">{}</a>)", Id(record), name);
}

Markup Records::Links(const std::vector<verifier::Citation>& records, bool unfold) {
  Markup links;
  const size_t shown = std::min(records.size(), review::kDetailedCitations);
  for (size_t i = 0; i < shown; ++i) links += Fill("{} ", Link(records[i], unfold));
  if (shown < records.size())
    links += Fill(R"(<span class="note">and {} more</span>)", Figure(records.size() - shown));
  return links;
}

Markup Records::Appendix() const {
  Markup list;
  uint64_t shown = 0;
  for (const auto& [record, entry] : entries_) {
    if (!entry.linked) continue;
    ++shown;
    list += Fill(R"(<details class="record" id="{}"{}><summary><span class="cite">{}#{}</span> {})"
                 "</summary>{}</details>\n",
                 Id(record), entry.open ? " open" : "", record.stream, std::to_string(record.index),
                 entry.heading, entry.body);
  }
  if (shown == 0) return {};
  return Fill(R"(<p class="note">Only what is cited above: {}, from the bytes that were judged. {})"
              "<code>evpack cat</code> prints every record in full.</p>\n{}",
              Figure(shown, "record"),
              lacks_some_ ? "There was no room for those cited without a link. " : "", list);
}

}  // namespace evpack::reports::html
