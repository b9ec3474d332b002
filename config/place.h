#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "config/yaml.h"

namespace evpack::config {

// A key or an enum value without what may differ between spellings: letter case, `-` and `_`.
std::string Folded(std::string_view name);

// "did you mean `a`?" if one of `names` is close to `given`; otherwise it lists them.
std::string Suggest(std::string_view given, const std::vector<std::string>& names);

// A node of a file, for errors to point at. The node and the file's name must outlive it.
class Place {
 public:
  Place(const Node& node, std::string_view file) : node_(&node), file_(file) {}

  const Node& node() const { return *node_; }
  Place Of(const Node& other) const { return {other, file_}; }

  // The member of a map with this key in any spelling, or null.
  const Node* Find(std::string_view key) const;
  // That member, or this place if there is none.
  Place operator[](std::string_view key) const;
  // An item of a list, or this place if it stands for a list of one.
  Place Item(int index) const;

  // Throws Error: "FILE:LINE: what".
  [[noreturn]] void Refuse(std::string_view what) const;

 private:
  const Node* node_;
  std::string_view file_;
};

}  // namespace evpack::config
