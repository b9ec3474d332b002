#include "harness/observers/proxy/clues.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cstring>
#include <utility>

#include "base/text.h"

namespace evpack::harness {
namespace {

// In the order of BodyClues::Word. One with a capital is found only as it is written.
constexpr auto kClueWords = std::to_array<std::string_view>(
    {"\":action\"", "name=\"metadata_version\"", "\"_attachments\"", "\"versions\"",
     "createRepository", "cloneTemplateRepository"});
constexpr auto kModelKeys = std::to_array<std::string_view>(
    {"\"model\":", "\"role\":", "\"prompt\":", "\"input\":", "\"inputs\":"});
constexpr auto kProviderToolWords = std::to_array<std::string_view>(
    {"\"web_search", "\"web_fetch", "\"googlesearch", "\"google_search", "\"urlcontext\"",
     "\"url_context\"", "\"mcp_servers\"", "\"server_url\""});
constexpr size_t kLongestClue = 32;

std::string ReadPath(std::string_view path, bool with_parameters) {
  std::string decoded;
  for (size_t at = 0; at < path.size(); ++at) {
    const std::string digits(path.substr(at + 1, 2));
    const bool escape = path[at] == '%' && digits.size() == 2 &&
                        digits.find_first_not_of("0123456789abcdefABCDEF") == digits.npos;
    decoded += escape ? static_cast<char>(std::stoi(digits, nullptr, 16)) : path[at];
    at += escape ? 2 : 0;
  }
  std::vector<std::string> segments;
  for (const std::string_view written : Split(decoded, '/')) {
    const std::string_view segment =
        with_parameters ? written : written.substr(0, written.find(';'));
    if (segment == ".." && !segments.empty()) segments.pop_back();
    if (!segment.empty() && segment != "." && segment != "..") segments.push_back(Lower(segment));
  }
  return "/" + Join(segments, "/");
}

Likeness LikenessOf(const std::string& path) {
  const auto ends = [&](std::initializer_list<std::string_view> endings) {
    return std::ranges::any_of(endings, [&](std::string_view end) { return path.ends_with(end); });
  };
  if (ends({"/chat/completions", "/responses/compact", "generatecontent", "rawpredict",
            ":embedcontent", ":batchembedcontents"}) ||
      (path.find("/model/") != path.npos &&
       ends({"/converse", "/converse-stream", "/invoke", "/invoke-with-response-stream"}))) {
    return Likeness::kPlain;
  }
  const bool shared = ends({"/messages", "/responses", "/completion", "/completions", "/embed",
                            "/embeddings", "/interactions", "/chat", "/generate"});
  return shared ? Likeness::kByItsKeys : Likeness::kNone;
}

}  // namespace

void BodyClues::Fold(char c) {
  constexpr std::string_view kEscape = "\\u00";
  if (c == '\0') return;
  // So that a key ends in `":`, and a value does not.
  if (escape_.empty() && tail_.ends_with('"') && std::isspace(static_cast<unsigned char>(c)) != 0)
    return;
  if (c == '\\') tail_ += std::exchange(escape_, "");
  std::string& text = c == '\\' || !escape_.empty() ? escape_ : tail_;
  text += c;
  if (escape_.size() < kEscape.size() + 2) return;
  unsigned char code = 0;
  const char* const end = escape_.data() + escape_.size();
  if (escape_.starts_with(kEscape) && std::from_chars(end - 2, end, code, 16).ptr == end) {
    escape_.assign(1, static_cast<char>(code));
  }
  tail_ += std::exchange(escape_, "");
}

void BodyClues::Add(std::string_view piece) {
  start_.append(piece.substr(0, kMostKept - start_.size()));
  for (auto at = piece.begin(); at != piece.end();) {
    Fold(*at++);
    if (!escape_.empty() || tail_.ends_with('"')) continue;
    // Up to the next of these, Fold would change nothing.
    const auto end =
        std::find_if(at, piece.end(), [](char c) { return c == '\0' || c == '\\' || c == '"'; });
    tail_.append(at, end);
    at = end;
  }
  const std::string lower = Lower(tail_);
  const auto holds = [&](std::string_view word) {
    const std::string& text = Lower(word) == word ? lower : tail_;
    return memmem(text.data(), text.size(), word.data(), word.size()) != nullptr;
  };
  for (size_t i = 0; i < kClueWords.size(); ++i) {
    if (holds(kClueWords[i])) found_.insert(static_cast<Word>(i));
  }
  has_model_key_ = has_model_key_ || std::ranges::any_of(kModelKeys, holds);
  names_provider_tool_ = names_provider_tool_ || std::ranges::any_of(kProviderToolWords, holds);
  tail_.erase(0, tail_.size() - std::min(tail_.size(), kLongestClue));
}

std::string LenientPath(std::string_view path) { return ReadPath(path, false); }

bool MayMean(const HttpHead& request, std::string_view method) {
  const auto is_it = [&](std::string_view text) { return Lower(text) == method; };
  return is_it(request.method) || std::ranges::any_of(request.MethodOverrides(), is_it);
}

bool IsCompressed(const HttpHead& request) {
  return std::ranges::any_of(request.Values("content-encoding"), [](std::string_view coding) {
    return Lower(coding) != "identity" && Lower(coding) != "aws-chunked";
  });
}

Likeness LikenessToModelCall(const HttpHead& request, std::string_view path) {
  // A `;` starts parameters for some servers, and is part of a model's name for others.
  const Likeness likeness =
      std::max(LikenessOf(ReadPath(path, false)), LikenessOf(ReadPath(path, true)));
  return likeness != Likeness::kNone && IsCompressed(request) ? Likeness::kPlain : likeness;
}

}  // namespace evpack::harness
