#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "harness/observers/proxy/dialects/dialects.h"

// What the targets for model traffic share.
namespace evpack::fuzz {

// An input's first byte picks one: `0` the first, `1` the second, and so on.
inline std::string_view ModelPath(char pick) {
  static constexpr std::array<std::string_view, 8> kPaths = {
      "/v1/chat/completions",
      "/v1/responses",
      "/v1/messages",
      "/v1beta/models/m:streamGenerateContent",
      "/v1/completions",
      "/v1/embeddings",
      "/v1beta/models/m:countTokens",
      "/openai/deployments/d/chat/completions"};
  return kPaths[static_cast<unsigned char>(pick) % kPaths.size()];
}

inline bool IsShortName(std::string_view name) {
  return !name.empty() && name.size() <= 128 &&
         name.find_first_not_of(
             "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.:/@+~-") == name.npos;
}

inline std::vector<std::string> Serialized(const std::vector<v1::Tool>& tools) {
  std::vector<std::string> bytes;
  for (const v1::Tool& tool : tools) bytes.push_back(tool.SerializeAsString());
  return bytes;
}

}  // namespace evpack::fuzz
