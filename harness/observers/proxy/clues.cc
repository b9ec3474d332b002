#include "harness/observers/proxy/clues.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <utility>

#include "base/text.h"

namespace evpack::harness {
namespace {

// In the order of BodyClues::Word.
constexpr auto kClueWords = std::to_array<std::string_view>(
    {"\":action\"", "name=\"metadata_version\"", "\"_attachments\"", "\"versions\"",
     "createrepository", "clonetemplaterepository"});
constexpr auto kModelKeys = std::to_array<std::string_view>(
    {"\"model\"", "\"messages\"", "\"prompt\"", "\"input\"", "\"inputs\""});
constexpr auto kProviderToolWords = std::to_array<std::string_view>(
    {"\"web_search", "\"web_fetch", "\"googlesearch", "\"google_search", "\"urlcontext\"",
     "\"url_context\"", "\"mcp_servers\"", "\"server_url\""});
constexpr size_t kLongestClue = 32;

}  // namespace

void BodyClues::Fold(char c) {
  constexpr std::string_view kEscape = "\\u00";
  if (c == '\0') return;
  if (c == '\\') tail_ += std::exchange(escape_, "");
  std::string& text = c == '\\' || !escape_.empty() ? escape_ : tail_;
  text += static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (escape_.size() < kEscape.size() + 2) return;
  unsigned char code = 0;
  const char* const end = escape_.data() + escape_.size();
  if (escape_.starts_with(kEscape) && std::from_chars(end - 2, end, code, 16).ptr == end) {
    escape_.assign(1, static_cast<char>(std::tolower(code)));
  }
  tail_ += std::exchange(escape_, "");
}

void BodyClues::Add(std::string_view piece) {
  start_.append(piece.substr(0, kMostKept - start_.size()));
  for (const char c : piece) Fold(c);
  const auto holds = [&](std::string_view word) {
    return memmem(tail_.data(), tail_.size(), word.data(), word.size()) != nullptr;
  };
  for (size_t i = 0; i < kClueWords.size(); ++i) {
    if (holds(kClueWords[i])) found_.insert(static_cast<Word>(i));
  }
  has_model_key_ = has_model_key_ || std::ranges::any_of(kModelKeys, holds);
  names_provider_tool_ = names_provider_tool_ || std::ranges::any_of(kProviderToolWords, holds);
  tail_.erase(0, tail_.size() - std::min(tail_.size(), kLongestClue));
}

std::string LenientPath(std::string_view path) {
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
    const std::string_view segment = written.substr(0, written.find(';'));
    if (segment == ".." && !segments.empty()) segments.pop_back();
    if (!segment.empty() && segment != "." && segment != "..") segments.push_back(Lower(segment));
  }
  return "/" + Join(segments, "/");
}

bool MayMean(const HttpHead& request, std::string_view method) {
  const auto is_it = [&](std::string_view text) { return Lower(text) == method; };
  return is_it(request.method) || std::ranges::any_of(request.MethodOverrides(), is_it);
}

bool IsCompressed(const HttpHead& request) {
  return std::ranges::any_of(request.Values("content-encoding"),
                             [](std::string_view coding) { return Lower(coding) != "identity"; });
}

bool LooksLikeModelCall(const HttpHead& request, const std::string& path, const BodyClues& body) {
  const auto ends = [&](std::initializer_list<std::string_view> endings) {
    return std::ranges::any_of(endings, [&](std::string_view end) { return path.ends_with(end); });
  };
  if (ends({"/chat/completions", "/responses/compact", "generatecontent", "rawpredict",
            ":embedcontent", ":batchembedcontents"}))
    return true;
  if (path.find("/model/") != path.npos) {
    if (ends({"/converse", "/converse-stream", "/invoke", "/invoke-with-response-stream"}))
      return true;
  }
  // Other APIs have these too.
  return (body.HasModelKey() || IsCompressed(request)) &&
         ends({"/messages", "/responses", "/completion", "/completions", "/embed", "/embeddings",
               "/interactions", "/chat", "/generate"});
}

}  // namespace evpack::harness
