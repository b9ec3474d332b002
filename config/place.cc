#include "config/place.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/text.h"
#include "config/source_text.h"

namespace evpack::config {
namespace {

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t best =
          std::min({row[j] + 1, row[j - 1] + 1, diagonal + (c == b[j - 1] ? 0 : 1)});
      diagonal = std::exchange(row[j], best);
    }
  }
  return row.back();
}

}  // namespace

std::string Folded(std::string_view name) {
  std::string folded = Lower(name);
  std::erase_if(folded, [](char c) { return c == '-' || c == '_'; });
  return folded;
}

std::string Suggest(std::string_view given, const std::vector<std::string>& names) {
  const std::string folded = Folded(given.substr(0, 100));
  size_t least = folded.size() < 4 ? 2 : 3;
  const std::string* closest = nullptr;
  for (const std::string& name : names) {
    const size_t distance = EditDistance(folded, Folded(name));
    if (distance >= least) continue;
    least = distance;
    closest = &name;
  }
  return closest != nullptr ? "did you mean `" + *closest + "`?"
                            : "use one of: " + Join(names, ", ");
}

const Node* Place::Find(std::string_view key) const {
  const std::string wanted = Folded(key);
  for (const Node& member : node_->children) {
    if (Folded(member.key) == wanted) return &member;
  }
  return nullptr;
}

Place Place::operator[](std::string_view key) const {
  const Node* member = Find(key);
  return member != nullptr ? Of(*member) : *this;
}

Place Place::Item(int index) const {
  return node_->kind == Node::Kind::kList ? Of(node_->children.at(index)) : *this;
}

void Place::Refuse(std::string_view what) const { FailAt(file_, node_->line, what); }

}  // namespace evpack::config
