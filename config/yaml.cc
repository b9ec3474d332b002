#include "config/yaml.h"

#include <fmt/core.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>
#include <sstream>
#include <utility>

#include "base/text.h"
#include "base/utf8.h"
#include "config/source_text.h"

namespace evpack::config {
namespace {

using Kind = Node::Kind;

size_t LineOf(const YAML::Mark& mark) { return static_cast<size_t>(std::max(mark.line, 0)) + 1; }

[[noreturn]] void FailTooDeep(std::string_view file, size_t line) {
  FailAt(file, line, fmt::format("nested more than {} levels deep; flatten it", kMaxYamlDepth));
}

// Builds the tree from yaml-cpp's events, and refuses what yaml-cpp would misread in silence.
class Builder : public YAML::EventHandler {
 public:
  // Both must outlive the builder.
  Builder(std::string_view text, std::string_view file) : text_(text), file_(file) {}

  std::vector<Node> TakeDocuments() { return std::move(documents_); }
  size_t last_line() const { return last_line_; }

  void OnDocumentStart(const YAML::Mark& mark) override {
    // yaml-cpp takes left-over text for another document, and for a stray comma does so forever.
    if (!documents_.empty() && !From(mark).starts_with("---")) {
      FailAt(file_, LineOf(mark), "this line belongs to nothing above it; check its indentation");
    }
    document_line_ = LineOf(mark);
    anchors_.clear();
  }
  void OnDocumentEnd() override { documents_.back().line = document_line_; }

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    // The mark of an absent item is that of whatever follows its dash, which may be the end of the
    // text, past the `#` that Prepared adds.
    const std::string_view before = text_.substr(0, std::min<size_t>(mark.pos, text_.size() - 1));
    const size_t last = before.find_last_not_of(" \t\n");
    Node node{.line = LineOf(mark)};
    if (last != before.npos && before[last] == '-') {
      node.line -= std::ranges::count(before.substr(last), '\n');
    }
    Add(std::move(node), anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) {
      FailAt(file_, LineOf(mark), "an alias lies inside its own anchor; write the value out");
    }
    Charge(found->second, open_.size(), LineOf(mark));
    Node copy = found->second;
    copy.line = LineOf(mark);
    Add(std::move(copy), YAML::NullAnchor);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    Node node = Make(Kind::kScalar, mark, tag);
    if (!IsUtf8(value)) FailAt(file_, node.line, "this text is not UTF-8; save the file as UTF-8");
    node.text = value;
    node.plain = tag == "?";
    if (node.plain) RefuseSwallowedItem(node, From(mark));
    Add(std::move(node), anchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    Begin(Make(Kind::kList, mark, tag), anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    Begin(Make(Kind::kMap, mark, tag), anchor);
  }
  void OnSequenceEnd() override { End(); }
  void OnMapEnd() override { End(); }

 private:
  // A list or a map that has not ended yet.
  struct Open {
    Node node;
    YAML::anchor_t anchor;
    // The key that waits for its value.
    std::optional<Node> key;
    std::map<std::string, size_t> key_lines;
    // The maps that `<<` named.
    std::vector<Node> merged;
  };

  std::string_view From(const YAML::Mark& mark) const {
    return text_.substr(std::min(static_cast<size_t>(mark.pos), text_.size()));
  }

  Node Make(Kind kind, const YAML::Mark& mark, const std::string& tag) {
    last_line_ = LineOf(mark);
    return {.kind = kind, .line = last_line_, .tag = tag == "?" || tag == "!" ? "" : tag};
  }

  // An item indented further than the one before it would continue that one's text.
  void RefuseSwallowedItem(const Node& node, std::string_view source) const {
    if (open_.empty() || open_.back().node.kind != Kind::kList) return;
    const auto [parsed, written] = std::ranges::mismatch(node.text, source);
    if (written != source.end() && Trim({written, source.end()}).starts_with("- ") &&
        std::string_view(parsed, node.text.end()).starts_with(" - ")) {
      FailAt(file_, node.line + 1, "this item is indented more than the one above; line them up");
    }
  }

  // Counts a copy of `node` against the limits, before it is made.
  void Charge(const Node& node, size_t depth, size_t line) {
    if (depth > kMaxYamlDepth) FailTooDeep(file_, line);
    copies_ += 1 + (node.key.size() + node.text.size() + node.tag.size()) / 64;
    if (copies_ > kMaxYamlCopies) {
      FailAt(file_, line,
             fmt::format("aliases expand to more than {} values; use fewer", kMaxYamlCopies));
    }
    for (const Node& child : node.children) Charge(child, depth + 1, line);
  }

  void Begin(Node node, YAML::anchor_t anchor) {
    if (open_.size() == kMaxYamlDepth) FailTooDeep(file_, node.line);
    open_.push_back({std::move(node), anchor});
  }

  void End() {
    Open done = std::move(open_.back());
    open_.pop_back();
    for (Node& map : done.merged) {
      if (map.kind != Kind::kMap) {
        FailAt(file_, map.line, "`<<` merges only mappings; give it an alias of one");
      }
      for (Node& member : map.children) {
        if (!done.key_lines.emplace(member.key, member.line).second) continue;
        done.node.children.push_back(std::move(member));
      }
    }
    Add(std::move(done.node), done.anchor);
  }

  void Add(Node node, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) {
      Charge(node, open_.size(), node.line);
      anchors_[anchor] = node;
    }
    if (open_.empty()) {
      documents_.push_back(std::move(node));
    } else if (Open& parent = open_.back(); parent.node.kind == Kind::kList) {
      parent.node.children.push_back(std::move(node));
    } else if (parent.key) {
      AddMember(parent, *std::exchange(parent.key, std::nullopt), std::move(node));
    } else {
      AddKey(parent, std::move(node));
    }
  }

  void AddKey(Open& map, Node key) const {
    if (key.kind != Kind::kScalar) {
      FailAt(file_, key.line, "a key must be a word; write `key: value`, and quote odd text");
    }
    const auto [first, is_new] = map.key_lines.emplace(key.text, key.line);
    if (!is_new) {
      FailAt(file_, key.line,
             fmt::format("repeated key {}, first given on line {}; keep one", Quote(key.text),
                         first->second));
    }
    map.key = std::move(key);
  }

  static void AddMember(Open& map, Node key, Node value) {
    value.line = key.line;
    if (!key.plain || key.text != "<<") {
      value.key = std::move(key.text);
      map.node.children.push_back(std::move(value));
    } else if (value.kind == Kind::kList) {
      map.merged = std::move(value.children);
    } else {
      map.merged.push_back(std::move(value));
    }
  }

  std::string_view text_;
  std::string_view file_;
  std::vector<Node> documents_;
  std::vector<Open> open_;
  std::map<YAML::anchor_t, Node> anchors_;
  size_t copies_ = 0;
  size_t document_line_ = 1;
  size_t last_line_ = 1;
};

// Works round yaml-cpp's scanner, without moving anything to another line.
std::string Prepared(std::string_view clean, std::string_view file) {
  // The scanner queues all that is in brackets before the builder can count levels. This rough
  // count includes brackets in quotes and comments, so it leaves much room.
  constexpr ptrdiff_t kMostOpenBrackets = 10'000;
  ptrdiff_t brackets = 0;
  std::string text;
  for (size_t number = 1; !clean.empty(); ++number) {
    std::string_view line = clean.substr(0, clean.find('\n'));
    clean.remove_prefix(line.size() + 1);
    for (const char c : line) {
      if ((c == '[' || c == '{') && ++brackets > kMostOpenBrackets) FailTooDeep(file, number);
      if ((c == ']' || c == '}') && brackets > 0) --brackets;
    }
    // It refuses a tab even before a comment or on a blank line.
    const std::string_view content = Trim(line);
    if (content.empty() || (line.starts_with('\t') && content.starts_with('#'))) line = content;
    text.append(line) += '\n';
  }
  // It lets an unclosed quote swallow the rest of a file that ends with a line break.
  return text + "#";
}

// JSON spells a character above U+FFFF as two escapes, where YAML takes one.
std::string JoinSurrogates(std::string text) {
  if (!Trim(text).starts_with('{') && !Trim(text).starts_with('[')) return text;
  const auto unit = [&](size_t at) {
    uint32_t value = 0;
    if (at + 6 <= text.size() && text.compare(at, 2, "\\u") == 0)
      std::from_chars(&text[at + 2], &text[at + 6], value, 16);
    return value;
  };
  std::string joined;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\\' && unit(at) >> 10U == 0x36 && unit(at + 6) >> 10U == 0x37) {
      joined += fmt::format("\\U{:08x}",
                            0x10000 + ((unit(at) & 0x3ffU) << 10U) + (unit(at + 6) & 0x3ffU));
      at += 11;
      continue;
    }
    if (text[at] == '\\' && at + 1 < text.size()) joined += text[at++];
    joined += text[at];
  }
  return joined;
}

// Says what a syntax error most likely means. `last_line` is the last that was understood.
[[noreturn]] void Explain(const YAML::Exception& error, std::string_view text,
                          std::string_view file, size_t last_line) {
  const std::vector<std::string_view> lines = Split(text, '\n');
  const size_t number = std::min(LineOf(error.mark), lines.size() - 1);
  const std::string_view line = lines[number - 1];
  if (error.msg == YAML::ErrorMsg::EOF_IN_SCALAR || error.msg == YAML::ErrorMsg::DOC_IN_SCALAR) {
    const auto odd = [&](char quote) {
      return std::ranges::count(lines[last_line - 1], quote) % 2;
    };
    while (last_line < number && !odd('"') && !odd('\'')) ++last_line;
    FailAt(file, last_line, "a quote is never closed; add the closing quote");
  }
  if (line.substr(0, line.find_first_not_of(" \t")).find('\t') != line.npos) {
    FailAt(file, number, "this line is indented with a tab; YAML needs spaces");
  }
  if (line.starts_with("```")) FailAt(file, number, "this is a Markdown fence; remove the line");
  // Without its space, a key runs on into the next line.
  for (size_t at = std::max<size_t>(number, 2) - 1; at <= number; ++at) {
    if (lines[at - 1].find("\xc2\xa0") == line.npos) continue;
    FailAt(file, at, "this line has a no-break space (U+00A0); type an ordinary space instead");
  }
  if (error.msg.starts_with(YAML::ErrorMsg::UNKNOWN_ANCHOR) ||
      error.msg == YAML::ErrorMsg::ALIAS_NOT_FOUND) {
    FailAt(file, number,
           "`*` starts an alias, and no anchor has this name; put a pattern in quotes");
  }
  FailAt(file, number,
         fmt::format("not valid YAML ({}); check the indentation, colons, brackets and quotes here "
                     "and on the line above",
                     Printable(error.msg)));
}

}  // namespace

std::vector<Node> ParseYaml(std::string_view bytes, std::string_view file) {
  if (bytes.size() > kMaxYamlBytes) {
    FailAt(
        file, 1,
        fmt::format("larger than the limit of {} bytes; is this the right file?", kMaxYamlBytes));
  }
  const std::string text = Prepared(JoinSurrogates(CleanText(bytes, file)), file);
  std::istringstream stream(text);
  Builder builder(text, file);
  try {
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const YAML::Exception& error) {
    Explain(error, text, file, builder.last_line());
  }
  return builder.TakeDocuments();
}

}  // namespace evpack::config
