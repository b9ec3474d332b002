#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "evpack/v1/plan.pb.h"

namespace evpack::harness::dialects {

// A provider's tool has one name, whichever provider runs it.
inline constexpr char kWebSearch[] = "web_search";
inline constexpr char kWebFetch[] = "web_fetch";
inline constexpr char kUrlFetch[] = "url_fetch";
inline constexpr char kMcp[] = "mcp";
inline constexpr char kCodeExecution[] = "code_execution";
inline constexpr char kFileSearch[] = "file_search";
inline constexpr char kImageGeneration[] = "image_generation";
inline constexpr char kToolSearch[] = "tool_search";
inline constexpr char kMaps[] = "maps";
inline constexpr char kClock[] = "clock";
inline constexpr char kStore[] = "store";

inline constexpr size_t kMostTools = 1024;
inline constexpr size_t kMostNameBytes = 128;

// Whether a model or a tool may be recorded under it.
bool IsName(std::string_view text);
// Whether `word` is among `words`, which spaces separate.
bool IsOneOf(std::string_view word, std::string_view words);

// What a request offers the model, gathered as it is read.
class Offer {
 public:
  // Throws Error for a bad name. All of these throw for one tool too many.
  void Sandbox(std::string_view name);
  void Provider(std::string_view tool);
  void ReachesAll(std::string_view tool);
  void ReachesUrl(std::string_view tool, std::string_view url);
  // With its subdomains. A path after the domain is ignored.
  void ReachesDomain(std::string_view tool, std::string_view domain);
  // Adds what a model of this name does unasked.
  void Model(std::string_view name);

  // Keeps the first, as "the KIND `NAME`".
  void Unknown(std::string_view kind, std::string_view name);
  const std::string& unknown() const { return unknown_; }

  // In the order of their first mention.
  std::vector<v1::Tool> Tools() const;

 private:
  struct Entry {
    size_t place = 0;
    // Ports and host patterns. An empty port is any.
    std::set<std::pair<std::string, std::string>> reaches;
  };

  Entry& Add(v1::Tool::Site site, std::string_view name);
  void Reaches(std::string_view tool, std::string host, std::string port);

  std::map<std::pair<v1::Tool::Site, std::string>, Entry> tools_;
  std::string unknown_;
};

}  // namespace evpack::harness::dialects
