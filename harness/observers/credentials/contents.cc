#include "harness/observers/credentials/contents.h"

#include <algorithm>
#include <string>
#include <vector>

#include "base/text.h"
#include "harness/system/environment.h"

namespace evpack::harness::secrets {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

struct TokenShape {
  std::string_view prefix;
  // The fewest characters after it.
  size_t rest;
};
constexpr TokenShape kTokenShapes[] = {
    {"AKIA", 16},        {"ASIA", 16},    {"ghp_", 30},   {"gho_", 30},      {"ghs_", 30},
    {"ghu_", 30},        {"ghr_", 30},    {"glpat-", 20}, {"hf_", 30},       {"npm_", 30},
    {"github_pat_", 30}, {"pypi-", 30},   {"sk-", 20},    {"sk_live_", 20},  {"rk_live_", 20},
    {"xoxb-", 20},       {"xoxp-", 20},   {"hvs.", 20},   {"rubygems_", 30}, {"ya29.", 30},
    {"dckr_pat_", 20},   {"GOCSPX-", 20}, {"gsk_", 30},   {"xai-", 30}};

// A setting whose name ends in one of these is about a secret, as TOKEN_URL is.
constexpr std::string_view kAboutWords[] = {
    "url",      "uri",        "endpoint",  "host",   "domain",    "port",   "file",
    "path",     "dir",        "name",      "id",     "type",      "method", "mode",
    "provider", "helper",     "process",   "source", "enabled",   "ttl",    "timeout",
    "expiry",   "expiration", "lifetime",  "length", "prefix",    "user",   "username",
    "issuer",   "audience",   "algorithm", "region", "signingkey"};
// A value that is made of these alone is none.
constexpr std::string_view kFillerWords[] = {
    "a",       "access",   "admin",       "api",        "auth",  "basic",    "bearer",  "change",
    "default", "dev",      "development", "dummy",      "empty", "fake",     "false",   "fixme",
    "guest",   "in",       "insecure",    "insert",     "it",    "key",      "local",   "me",
    "my",      "mysql",    "no",          "none",       "not",   "null",     "off",     "on",
    "pass",    "password", "postgres",    "production", "pwd",   "redacted", "replace", "root",
    "sample",  "secret",   "set",         "sk",         "some",  "tbd",      "test",    "testing",
    "the",     "this",     "todo",        "token",      "true",  "unset",    "user",    "value",
    "x",       "xx",       "xxx",         "xxxx",       "xxxxx", "yes"};
// No random value has one of these in it.
constexpr std::string_view kPlaceholderMarks[] = {
    "changeme", "change-me", "change_me", "changethis", "example", "placeholder",
    "xxxxxx",   "****",      "...",       "your-",      "your_",   "your "};
// The value is kept elsewhere, or encrypted.
constexpr std::string_view kReferences[] = {"${",   "$(",         "`",  "{{",  "%(", "op://",
                                            "ENC[", "encrypted:", "./", "../", "~/"};

bool IsUpper(char c) { return c >= 'A' && c <= 'Z'; }
bool IsLower(char c) { return c >= 'a' && c <= 'z'; }
bool IsNumeral(char c) { return c >= '0' && c <= '9'; }
bool IsWordCharacter(char c) { return IsUpper(c) || IsLower(c) || IsNumeral(c); }
bool IsTokenCharacter(char c) { return IsWordCharacter(c) || c == '_' || c == '-'; }
bool Has(std::string_view text, std::string_view part) { return text.find(part) != kNowhere; }

// As UTF-8 with LF would have it, as far as ASCII goes.
std::string PlainText(std::string_view bytes) {
  for (const std::string_view mark : {"\xef\xbb\xbf", "\xff\xfe", "\xfe\xff"}) {
    if (bytes.starts_with(mark)) bytes.remove_prefix(mark.size());
  }
  std::string text(bytes);
  std::erase(text, '\0');
  std::ranges::replace(text, '\r', '\n');
  return text;
}

// Trimmed, without comments and empty ones.
std::vector<std::string_view> LinesOf(std::string_view text) {
  std::vector<std::string_view> lines;
  for (std::string_view line : Split(text, '\n')) {
    line = Trim(line);
    if (!line.empty() && line[0] != '#' && line[0] != ';') lines.push_back(line);
  }
  return lines;
}

// In lower case. `npmAuthToken` has three.
std::vector<std::string> WordsOf(std::string_view text) {
  std::vector<std::string> words;
  char last = ' ';
  for (const char c : text) {
    if (IsWordCharacter(c)) {
      if (!IsWordCharacter(last) || (IsLower(last) && IsUpper(c))) words.emplace_back();
      words.back() += IsUpper(c) ? static_cast<char>(c - 'A' + 'a') : c;
    }
    last = c;
  }
  return words;
}

bool HasPlaceholderMark(std::string_view value) {
  // A long random value would have the shorter marks by chance.
  const std::string start = Lower(value.substr(0, 64));
  return std::ranges::any_of(kPlaceholderMarks, [&](auto mark) { return Has(start, mark); });
}

bool IsPlaceholder(std::string_view value) {
  if (value.empty() || HasPlaceholderMark(value)) return true;
  if (std::ranges::any_of(kReferences, [&](auto start) { return value.starts_with(start); })) {
    return true;
  }
  if (value.front() == '<' && value.back() == '>') return true;
  const auto all = [&](auto test) { return std::ranges::all_of(value.substr(1), test); };
  if (value[0] == '$' && all([](char c) { return IsUpper(c) || IsNumeral(c) || c == '_'; })) {
    return true;
  }
  // A path, unless it may be base64.
  if (value[0] == '/' && (Has(value, ".") || std::ranges::none_of(value, IsUpper))) return true;
  if (value.size() < 6 && IsNumeral(value[0]) && all(IsNumeral)) return true;
  const std::vector<std::string> words = WordsOf(value);
  return (words.size() > 1 && (words.front() == "your" || words.back() == "here")) ||
         std::ranges::all_of(words, [](const std::string& word) {
           return std::ranges::count(kFillerWords, word) > 0;
         });
}

bool HasPrivateKey(std::string_view text) {
  return Has(text, "PRIVATE KEY-----") || text.starts_with("PuTTY-User-Key-File-") ||
         Has(text, "---- BEGIN SSH2 ENCRYPTED PRIVATE KEY");
}

bool IsToken(std::string_view word) {
  return std::ranges::any_of(kTokenShapes, [&](const TokenShape& shape) {
    if (!word.starts_with(shape.prefix)) return false;
    const std::string_view rest = word.substr(shape.prefix.size());
    if (rest.size() < shape.rest || HasPlaceholderMark(word)) return false;
    // Names such as ASIA_PACIFIC_REGION_NAME and npm_config_strict_peer_dependencies are none.
    if (IsUpper(word[0]) && IsWordCharacter(shape.prefix.back())) {
      return rest.size() == shape.rest && std::ranges::all_of(rest, IsWordCharacter);
    }
    return std::ranges::any_of(rest, [](char c) { return IsUpper(c) || IsNumeral(c); });
  });
}

// In a comment too, since the agent can read that.
bool HasToken(std::string_view text) {
  for (size_t at = 0; at < text.size();) {
    size_t end = at;
    while (end < text.size() && IsTokenCharacter(text[end])) ++end;
    // Two prefixes end in a dot.
    if (end - at <= 4 && text.substr(end, 1) == "." && end > at) {
      size_t further = end + 1;
      while (further < text.size() && IsTokenCharacter(text[further])) ++further;
      if (IsToken(text.substr(at, further - at))) return true;
    }
    // As in ${NAME:-default}.
    if (at < end && text[at] == '-') ++at;
    if (end - at >= 20 && IsToken(text.substr(at, end - at))) return true;
    at = end + 1;
  }
  const size_t key = text.find("PRIVATE KEY-----");
  if (key == kNowhere) return false;
  const std::string_view body = text.substr(key, text.find("-----END", key) - key);
  return body.size() > 64 && !HasPlaceholderMark(body);
}

bool HasUrlWithPassword(std::string_view line) {
  for (size_t at = line.find("://"); at != kNowhere; at = line.find("://", at + 3)) {
    std::string_view rest = line.substr(at + 3);
    rest = rest.substr(0, rest.find_first_of("/ \t\"'"));
    const size_t host = rest.rfind('@');
    if (host == kNowhere) continue;
    const std::string_view user = rest.substr(0, std::min(host, rest.find(':')));
    const std::string_view password = rest.substr(0, host).substr(std::min(host, user.size() + 1));
    if (password != user && !IsPlaceholder(password)) return true;
    // Forges take a token as the user. A Sentry address has a public key there.
    if (user.size() >= 32 && !IsPlaceholder(user) && !Has(rest, "sentry")) return true;
  }
  return false;
}

bool NamesSecret(std::string_view name) {
  const std::vector<std::string> words = WordsOf(name);
  const auto is_public = [](const std::string& word) {
    return word == "public" || word == "publishable";
  };
  return !words.empty() && std::ranges::count(kAboutWords, words.back()) == 0 &&
         std::ranges::none_of(words, is_public) &&
         (IsSecretName(Join(words, "_")) || (words.size() > 1 && words.back() == "pwd"));
}

// Without quotes, or a comment after it.
std::string_view BareValue(std::string_view value) {
  const std::string_view quote = Trim(value).substr(0, 1);
  if (quote != "\"" && quote != "'") return Trim(value.substr(0, value.find(" #")));
  value = Trim(value);
  value.remove_prefix(std::min(value.find_first_not_of(quote), value.size()));
  // What is left of an empty string.
  if (value.starts_with(' ') && Trim(value).starts_with('#')) return "";
  return Trim(value.substr(0, value.find(quote)));
}

// Tells whether any setting of a file is a secret.
class SettingsReader {
 public:
  explicit SettingsReader(bool mixed) : mixed_(mixed) {}

  bool InText(std::string_view text) const {
    const std::string_view start = Trim(text);
    const bool json = start.starts_with('{') ||
                      (start.starts_with('[') && Trim(start.substr(1)).starts_with('{'));
    if (json) return InJson(text) || HasUrlWithPassword(text);
    return std::ranges::any_of(LinesOf(text), [&](std::string_view line) {
      if (HasUrlWithPassword(line) || InLine(line)) return true;
      // YAML's flow style, and JSON as a value.
      const size_t brace = line.find('{');
      if (brace == kNowhere || (brace > 0 && line[brace - 1] == '$')) return false;
      return InJson(line) || std::ranges::any_of(Split(line.substr(brace + 1), ','),
                                                 [&](auto part) { return InLine(part); });
    });
  }

  bool InXml(std::string_view text) const {
    bool comment = false;
    for (const std::string_view piece : Split(text, '<')) {
      comment = comment || piece.starts_with("!--");
      const size_t end = piece.find('>');
      if (!comment && end != kNowhere && !piece.starts_with('/')) {
        const std::string_view name = piece.substr(0, end);
        // A header's value has no name of its own.
        const std::string_view value = Trim(piece.substr(end + 1));
        if (IsSecret(value.starts_with("Bearer ") ? "token" : name, value)) return true;
      }
      comment = comment && !Has(piece, "-->");
    }
    return false;
  }

 private:
  bool IsSecret(std::string_view name, std::string_view value) const {
    if (value.empty() || !NamesSecret(name)) return false;
    for (const std::string_view scheme : {"Bearer ", "bearer ", "Basic ", "basic "}) {
      if (value.starts_with(scheme)) value.remove_prefix(scheme.size());
    }
    return !mixed_ || !IsPlaceholder(value);
  }

  bool InLine(std::string_view line, bool nested = false) const {
    size_t end = std::min(line.find('='), line.find(nested ? ":" : ": "));
    if (end == kNowhere && !Has(line, "://")) end = line.find(':');
    if (end == kNowhere) return false;
    std::string_view name = Trim(line.substr(0, end));
    // After `export`, or npm's `//host/:`.
    name.remove_prefix(name.find_last_of(" \t:") + 1);
    if (Has(name, "$")) return false;
    const std::string_view value = BareValue(line.substr(end + 1));
    if (!nested && Lower(name) == "extraheader") return InLine(value, true);
    if (!nested && (InParts(line.substr(end + 1)) || HasLogin(value))) return true;
    return !value.starts_with('{') && IsSecret(name, value);
  }

  // A connection string, a URL's query and the rest of an `export` have settings of their own.
  bool InParts(std::string_view rest) const {
    std::string parts(rest.substr(0, rest.find(" #")));
    std::ranges::replace_if(
        parts, [](char c) { return c == '?' || c == '&' || c == ' '; }, ';');
    std::erase_if(parts, [](char c) { return c == '"' || c == '\''; });
    const std::vector<std::string_view> all = Split(parts, ';');
    return all.size() > 1 && std::ranges::any_of(all, [&](auto part) {
             return Has(part, "=") && InLine(part, true);
           });
  }

  // As in `user:password@tcp(host)/database`.
  static bool HasLogin(std::string_view value) {
    return (Has(value, "@tcp(") || Has(value, "@unix(")) &&
           HasUrlWithPassword("://" + std::string(value));
  }

  // Each string that a colon joins to another.
  bool InJson(std::string_view text) const {
    std::string_view last;
    size_t after_last = 0;
    for (size_t open = text.find('"'); open != kNowhere; open = text.find('"', after_last)) {
      size_t close = open + 1;
      while (close < text.size() && text[close] != '"') close += text[close] == '\\' ? 2 : 1;
      const std::string_view string = text.substr(open + 1, close - open - 1);
      const bool is_value = Trim(text.substr(after_last, open - after_last)) == ":";
      // Composer names a token by its host.
      if (is_value && (IsSecret(last, string) || IsToken(string))) return true;
      last = string;
      after_last = close + 1;
    }
    return false;
  }

  bool mixed_;
};

bool HasNetrcPassword(std::string_view text) {
  bool follows = false;
  for (const std::string_view line : LinesOf(text)) {
    std::string words(line);
    std::ranges::replace(words, '\t', ' ');
    for (const std::string_view word : Split(words, ' ')) {
      if (follows && !word.empty()) return true;
      follows = follows || word == "password";
    }
  }
  return false;
}

}  // namespace

Holds WhatItHolds(const KnownFile& kind, std::string_view bytes) {
  const std::string text = PlainText(bytes);
  const bool has_token = kind.syntax != Syntax::kPrivateKey && HasToken(text);
  if (has_token) return kind.mixed ? Holds::kToken : Holds::kSecret;
  const auto holds = [&] {
    switch (kind.syntax) {
      case Syntax::kSettings:
        return SettingsReader(kind.mixed).InText(text);
      case Syntax::kXml:
        return SettingsReader(kind.mixed).InXml(text);
      case Syntax::kNetrc:
        return HasNetrcPassword(text);
      case Syntax::kBare:
        return !LinesOf(text).empty();
      case Syntax::kPrivateKey:
        return HasPrivateKey(text);
      case Syntax::kDatabase:
        // Each row is named for an account, and the schema has no such character.
        return Has(text, "@") || Has(text, "\"refresh_token\"");
    }
    return true;
  };
  return holds() ? Holds::kSecret : Holds::kNothing;
}

}  // namespace evpack::harness::secrets
