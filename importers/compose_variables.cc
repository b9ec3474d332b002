// Compose's variables: env files and interpolation.
#include <algorithm>

#include "base/file.h"
#include "base/text.h"
#include "config/source_text.h"
#include "importers/build.h"
#include "importers/compose_project.h"

extern char** environ;  // NOLINT(readability-redundant-declaration): not every libc declares it.

namespace evpack::importers::compose {
namespace {

constexpr size_t kMaxValueBytes = size_t{256} << 10;
constexpr size_t kMaxEnvFileBytes = size_t{1} << 20;

bool StartsName(char c) { return c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

std::string TakeName(std::string_view& text) {
  size_t size = 0;
  while (size < text.size() &&
         (StartsName(text[size]) || (size > 0 && text[size] >= '0' && text[size] <= '9'))) {
    ++size;
  }
  std::string name(text.substr(0, size));
  text.remove_prefix(size);
  return name;
}

class Expander {
 public:
  // Both must outlive this.
  Expander(const Variables& variables, const v1::Origin& origin)
      : variables_(variables), origin_(origin) {}

  Expanded Expand(std::string_view text) && {
    Append(text, 0);
    return std::move(result_);
  }

 private:
  [[noreturn]] void Refuse(std::string_view what) const {
    config::FailAt(origin_.file(), origin_.line(), what);
  }
  [[noreturn]] void RefuseSyntax() const {
    Refuse("this is not a variable; write ${NAME} or ${NAME:-default}, or $$ for a dollar sign");
  }

  void Append(std::string_view text, size_t depth) {
    if (depth > config::kMaxYamlDepth) Refuse("variables are nested too deeply; flatten them");
    while (!text.empty()) {
      const char c = text.front();
      text.remove_prefix(1);
      if (c == '$' && text.starts_with('{')) {
        AppendBraced(TakeBraced(text), depth);
      } else if (c == '$' && !text.empty() && StartsName(text.front())) {
        AppendVariable(TakeName(text));
      } else {
        if (c == '$' && text.starts_with('$')) text.remove_prefix(1);
        result_.text += c;
      }
    }
  }

  std::string_view TakeBraced(std::string_view& text) const {
    size_t end = 0;
    for (int open = 0; end < text.size(); ++end) {
      if (text[end] == '{') ++open;
      if (text[end] == '}' && --open == 0) break;
    }
    if (end == text.size()) end = text.rfind('}');
    if (end == text.npos) RefuseSyntax();
    const std::string_view inside = text.substr(1, end - 1);
    text.remove_prefix(end + 1);
    return inside;
  }

  void AppendVariable(const std::string& name) {
    result_.uses_variables = true;
    const auto found = variables_.find(name);
    if (found == variables_.end()) {
      result_.unset = name;
      return;
    }
    // An env file's value that itself needs an unset variable starts with a NUL and that name.
    if (found->second.starts_with('\0')) {
      result_.unset = found->second.substr(1);
      return;
    }
    result_.text += found->second;
    if (result_.text.size() > kMaxValueBytes) Refuse("variables expand to more than 256 KiB here");
  }

  void AppendBraced(std::string_view inside, size_t depth) {
    result_.uses_variables = true;
    const std::string name = TakeName(inside);
    if (name.empty()) RefuseSyntax();
    if (inside.empty()) {
      AppendVariable(name);
      return;
    }
    const bool empty_is_unset = inside.starts_with(':');
    if (empty_is_unset) inside.remove_prefix(1);
    if (inside.find_first_of("-+?") != 0) RefuseSyntax();
    const auto found = variables_.find(name);
    const bool set = found != variables_.end() && !(empty_is_unset && found->second.empty());
    const bool unknown = set && found->second.starts_with('\0');
    if (set && (unknown || inside.front() != '+')) {
      AppendVariable(name);
    } else if (inside.front() == '?') {
      // Compose would stop here, so whoever runs it will have set the variable.
      result_.unset = name;
    } else if (set || inside.front() == '-') {
      Append(inside.substr(1), depth + 1);
    }
  }

  const Variables& variables_;
  const v1::Origin& origin_;
  Expanded result_;
};

std::string_view TakeLine(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

// Takes an env file's value, which may span lines in quotes. The result is ready to interpolate.
std::string TakeValue(std::string_view& text, const v1::Origin& origin) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  if (!text.starts_with('"') && !text.starts_with('\'')) {
    const std::string_view line = TakeLine(text);
    return std::string(Trim(line.substr(0, line.find(" #"))));
  }
  const char quote = text.front();
  std::string value;
  for (size_t i = 1; i < text.size(); ++i) {
    char c = text[i];
    if (c == quote) {
      text.remove_prefix(i + 1);
      return value;
    }
    bool literal = quote == '\'';
    if (c == '\\' && i + 1 < text.size()) {
      const char next = text[++i];
      if (quote == '"' && (next == 'n' || next == 't' || next == 'r')) {
        c = "\n\t\r"[std::string_view("ntr").find(next)];
      } else {
        if (next != quote && (literal || (next != '$' && next != '\\'))) value += '\\';
        c = next;
        literal = true;
      }
    }
    value.append(c == '$' && literal ? 2 : 1, c);
  }
  config::FailAt(origin.file(), origin.line(), "a quote is never closed; add the closing quote");
}

}  // namespace

Expanded Interpolate(std::string_view text, const Variables& variables, const v1::Origin& origin) {
  return Expander(variables, origin).Expand(text);
}

Variables Environment() {
  Variables variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    if (equals != text.npos) variables.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return variables;
}

Variables WithEnvFiles(const Variables& variables, const std::vector<std::string>& paths) {
  Variables all = variables;
  for (const std::string& path : paths) {
    const std::string content = config::CleanText(ReadFile(path, kMaxEnvFileBytes), path);
    size_t line = 1;
    for (std::string_view text = content; !text.empty();) {
      const std::string_view before = text;
      const size_t end = text.find_first_of("=:#\n");
      if (end == text.npos || text[end] == '#' || text[end] == '\n') {
        TakeLine(text);
      } else {
        std::string_view key = Trim(text.substr(0, end));
        if (key.starts_with("export ") || key.starts_with("export\t")) key = Trim(key.substr(7));
        if (key.find(' ') != key.npos) config::FailAt(path, line, "write this as NAME=value");
        text.remove_prefix(end + 1);
        const v1::Origin origin = At(path, line);
        const Expanded value = Interpolate(TakeValue(text, origin), all, origin);
        const std::string name(key);
        if (!variables.contains(name)) {
          all[name] = value.unset.empty() ? value.text : '\0' + value.unset;
        }
      }
      line += std::ranges::count(before.substr(0, before.size() - text.size()), '\n');
    }
  }
  return all;
}

}  // namespace evpack::importers::compose
