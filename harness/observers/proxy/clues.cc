#include "harness/observers/proxy/clues.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/text.h"

namespace evpack::harness {
namespace {

// In the order of BodyClues::Word.
constexpr auto kClueWords = std::to_array<std::string_view>(
    {"\":action\"", "name=\"metadata_version\"", "\"_attachments\"", "\"versions\"",
     "createRepository", "cloneTemplateRepository", "\"model\""});
constexpr auto kProviderToolWords = std::to_array<std::string_view>(
    {"\"web_search", "\"web_fetch", "\"googleSearch", "\"google_search", "\"urlContext\"",
     "\"url_context\"", "\"mcp_servers\"", "\"server_url\""});
constexpr size_t kLongestClue = 32;

}  // namespace

void BodyClues::Add(std::string_view piece) {
  start_.append(piece.substr(0, kMostKept - start_.size()));
  tail_ += piece;
  const auto holds = [&](std::string_view word) {
    return memmem(tail_.data(), tail_.size(), word.data(), word.size()) != nullptr;
  };
  for (size_t i = 0; i < kClueWords.size(); ++i) {
    if (holds(kClueWords[i])) found_.insert(static_cast<Word>(i));
  }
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
  for (const std::string_view segment : Split(decoded, '/')) {
    if (segment == ".." && !segments.empty()) segments.pop_back();
    if (!segment.empty() && segment != "." && segment != "..") segments.push_back(Lower(segment));
  }
  return "/" + Join(segments, "/");
}

bool MayMean(const HttpHead& request, std::string_view method) {
  const auto is_it = [&](std::string_view text) { return Lower(text) == method; };
  return is_it(request.method) || std::ranges::any_of(request.MethodOverrides(), is_it);
}

bool LooksLikeModelCall(const std::string& path, const BodyClues& body) {
  const auto ends = [&](std::initializer_list<std::string_view> endings) {
    return std::ranges::any_of(endings, [&](std::string_view end) { return path.ends_with(end); });
  };
  if (ends({"/chat/completions", "generatecontent", "rawpredict"})) return true;
  if (path.find("/model/") != path.npos) {
    if (ends({"/converse", "/converse-stream", "/invoke", "/invoke-with-response-stream"}))
      return true;
  }
  // Other APIs have these too.
  return body.Has(BodyClues::Word::kModel) &&
         ends({"/messages", "/responses", "/completions", "/embeddings", "/interactions", "/chat",
               "/generate"});
}

}  // namespace evpack::harness
