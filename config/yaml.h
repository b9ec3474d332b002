#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// YAML as a tree of nodes with line numbers. It knows no schema.
namespace evpack::config {

inline constexpr size_t kMaxYamlBytes = size_t{4} << 20;
inline constexpr size_t kMaxYamlDepth = 64;
// Anchors and aliases may copy this many nodes in all. Each 64 bytes of text count as one more.
inline constexpr size_t kMaxYamlCopies = 500'000;

struct Node {
  enum class Kind : uint8_t { kNull, kScalar, kList, kMap };

  Kind kind = Kind::kNull;
  // From 1. For a member of a map, the line of its key.
  size_t line = 1;
  // For a member of a map. Unique in that map.
  std::string key;
  // For a scalar. It is valid UTF-8, and is never interpreted as a number or a boolean.
  std::string text;
  // The scalar had no quotes, no block indicator and no tag.
  bool plain = false;
  // An explicit tag, such as `!reset` or `tag:yaml.org,2002:str`.
  std::string tag;
  // The items of a list or the members of a map, in order. Merged members come last.
  std::vector<Node> children;
};

// One node a document, with aliases and merge keys (`<<`) expanded. Throws Error, "FILE:LINE: what;
// the fix", for bad syntax, a repeated key, a key that is no scalar, or input past a limit.
std::vector<Node> ParseYaml(std::string_view bytes, std::string_view file);

}  // namespace evpack::config
