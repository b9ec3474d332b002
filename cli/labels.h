#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/text.h"

namespace evpack::cli {

// Reads the values of `option`: each is KEY=VALUE, or several of those separated by `;`.
inline std::map<std::string, std::string> ParseLabels(const std::vector<std::string>& values,
                                                      const char* option) {
  std::map<std::string, std::string> labels;
  for (const std::string& value : values) {
    for (const std::string_view pair : Split(value, ';')) {
      const size_t equals = pair.find('=');
      if (equals == 0 || equals == std::string_view::npos)
        Fail("{} {}: write KEY=VALUE", option, pair);
      if (!labels.emplace(pair.substr(0, equals), pair.substr(equals + 1)).second) {
        Fail("{} {}: this key is given twice; keep one", option, pair);
      }
    }
  }
  return labels;
}

}  // namespace evpack::cli
