#pragma once

#include <cstddef>
#include <set>
#include <string>
#include <string_view>

#include "harness/observers/proxy/http.h"

// What a request that the proxy does not parse shows of its purpose.
namespace evpack::harness {

// A request's body as it streams by, in bounded memory. A word is found as a lenient JSON parser
// would find it: with escapes undone, in UTF-16 or UTF-32 too, and, but for GraphQL's, in any case.
class BodyClues {
 public:
  enum class Word : uint8_t {
    kFormAction,
    kFormMetadata,
    kAttachments,
    kVersions,
    kCreateRepository,
    kCloneTemplate,
  };
  static constexpr size_t kMostKept = 65'536;

  void Add(std::string_view piece);
  // Anywhere in it.
  bool Has(Word word) const { return found_.contains(word); }
  // Whether it has a key by which a request names a model or holds its prompt.
  bool HasModelKey() const { return has_model_key_; }
  // Whether it has a word by which a request to a model asks for a search, a fetch or an MCP
  // server.
  bool NamesProviderTool() const { return names_provider_tool_; }
  // Its first kMostKept bytes.
  const std::string& start() const { return start_; }

 private:
  void Fold(char c);

  std::string start_;
  // A word may begin in one piece and end in the next.
  std::string tail_;
  // From a backslash on, until that is long enough to be an escaped letter.
  std::string escape_;
  std::set<Word> found_;
  bool has_model_key_ = false;
  bool names_provider_tool_ = false;
};

// As a lenient server reads it: in any case, with escapes undone, and without parameters or empty
// or dot segments.
std::string LenientPath(std::string_view path);

// Whether a server may take it for this method, which is in lower case.
bool MayMean(const HttpHead& request, std::string_view method);

// Its body then shows no clue, and may hold any.
bool IsCompressed(const HttpHead& request);

// Other APIs share some paths. A request to one is a model call if its body has a model's key.
enum class Likeness : uint8_t { kNone, kByItsKeys, kPlain };

// By the end of its path, under any prefix.
Likeness LikenessToModelCall(const HttpHead& request, std::string_view path);

}  // namespace evpack::harness
