#include "harness/observers/outputs/git/config.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"

namespace evpack::harness::scanning {
namespace {

// Each key repeats its section, so a long one would multiply the file's size.
constexpr size_t kLongestSection = 1024;

bool IsLetter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
bool IsNameCharacter(char c) { return IsLetter(c) || (c >= '0' && c <= '9') || c == '-'; }
bool IsBlank(char c) { return c == ' ' || c == '\t' || c == '\r'; }

class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  std::optional<GitConfig> Parse() {
    GitConfig config;
    while (!rest_.empty()) {
      const char c = Next();
      if (c == '\n' || IsBlank(c)) continue;
      if (c == '#' || c == ';') {
        SkipLine();
      } else if (c == '[') {
        if (!ReadSection() || section_.size() > kLongestSection) return std::nullopt;
      } else if (!IsLetter(c) || !ReadEntry(c, config.emplace_back())) {
        return std::nullopt;
      }
    }
    return config;
  }

 private:
  // Both CRLF and the end of the text read as a line feed.
  char Next() {
    if (rest_.starts_with("\r\n")) rest_.remove_prefix(1);
    if (rest_.empty()) return '\n';
    const char c = rest_.front();
    rest_.remove_prefix(1);
    return c;
  }

  void SkipLine() {
    while (Next() != '\n') {
    }
  }

  bool ReadSection() {
    std::string name;
    char c = Next();
    for (; IsNameCharacter(c) || c == '.'; c = Next()) name += c;
    section_ = Lower(name) + ".";
    if (c == ']') return !name.empty();
    if (!IsBlank(c)) return false;
    while (IsBlank(c)) c = Next();
    if (c != '"') return false;
    for (c = Next(); c != '"'; c = Next()) {
      if (c == '\\') c = Next();
      if (c == '\n') return false;
      section_ += c;
    }
    section_ += '.';
    return Next() == ']';
  }

  bool ReadEntry(char c, GitEntry& entry) {
    std::string name;
    for (; IsNameCharacter(c); c = Next()) name += c;
    entry.key = section_ + Lower(name);
    while (c == ' ' || c == '\t') c = Next();
    return c == '\n' || (c == '=' && ReadValue(entry.value.emplace()));
  }

  bool ReadValue(std::string& value) {
    bool quoted = false;
    // Blanks count only if something follows them.
    std::string blanks;
    for (char c = Next(); c != '\n'; c = Next()) {
      if (!quoted && (c == '#' || c == ';')) {
        SkipLine();
        break;
      }
      if (!quoted && IsBlank(c)) {
        if (!value.empty()) blanks += c;
        continue;
      }
      value += blanks;
      blanks.clear();
      if (c == '"') {
        quoted = !quoted;
      } else if (c != '\\') {
        value += c;
      } else if (!ReadEscape(value)) {
        return false;
      }
    }
    return !quoted;
  }

  bool ReadEscape(std::string& value) {
    constexpr std::string_view kWritten = "ntb\\\"";
    constexpr std::string_view kMeant = "\n\t\b\\\"";
    const char c = Next();
    if (c == '\n') return true;
    const size_t at = kWritten.find(c);
    if (at == std::string_view::npos) return false;
    value += kMeant[at];
    return true;
  }

  std::string_view rest_;
  std::string section_;
};

std::map<std::string_view, const GitEntry*> LastWords(const GitConfig& config) {
  std::map<std::string_view, const GitEntry*> last;
  for (const GitEntry& entry : config) last[entry.key] = &entry;
  return last;
}

}  // namespace

std::optional<GitConfig> ParseGitConfig(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) return std::nullopt;
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  return Parser(text).Parse();
}

GitConfig ChangedEntries(const GitConfig& before, const GitConfig& after) {
  const std::set<GitEntry> known(before.begin(), before.end());
  const auto last_before = LastWords(before);
  const auto last_after = LastWords(after);
  GitConfig changed;
  for (const GitEntry& entry : after) {
    // Removing an override brings an old entry to life.
    if (!known.contains(entry) ||
        (last_after.at(entry.key) == &entry && *last_before.at(entry.key) != entry)) {
      changed.push_back(entry);
    }
  }
  return changed;
}

std::string WithoutSubsection(const std::string& key) {
  const size_t first = key.find('.');
  const size_t last = key.rfind('.');
  return first == last ? key : key.substr(0, first) + ".*" + key.substr(last);
}

}  // namespace evpack::harness::scanning
