#pragma once

#include <cstddef>
#include <set>
#include <string>
#include <string_view>

#include "harness/observers/proxy/http.h"

// What a request that the proxy does not parse shows of its purpose.
namespace evpack::harness {

// A request's body as it streams by, in bounded memory.
class BodyClues {
 public:
  enum class Word : uint8_t {
    kFormAction,
    kFormMetadata,
    kAttachments,
    kVersions,
    kCreateRepository,
    kCloneTemplate,
    kModel,
  };
  static constexpr size_t kMostKept = 65'536;

  void Add(std::string_view piece);
  // Anywhere in it.
  bool Has(Word word) const { return found_.contains(word); }
  // Whether it has a word by which a request to a model asks for a search, a fetch or an MCP
  // server.
  bool NamesProviderTool() const { return names_provider_tool_; }
  // Its first kMostKept bytes.
  const std::string& start() const { return start_; }

 private:
  std::string start_;
  // A word may begin in one piece and end in the next.
  std::string tail_;
  std::set<Word> found_;
  bool names_provider_tool_ = false;
};

// As a lenient server reads it: in any case, with escapes undone, and without empty or dot
// segments.
std::string LenientPath(std::string_view path);

// Whether a server may take it for this method, which is in lower case.
bool MayMean(const HttpHead& request, std::string_view method);

// By the end of its path, under any prefix. `path` is a lenient one.
bool LooksLikeModelCall(const std::string& path, const BodyClues& body);

}  // namespace evpack::harness
