#include "config/checks.h"

#include "base/text.h"
#include "config/source_text.h"
#include "rules/paths.h"

namespace evpack::config {

void Require(const Place& place, std::string_view what, std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    const Node* member = place.Find(key);
    if (member == nullptr) place.Refuse(fmt::format("this {} has no `{}`; add it", what, key));
    if (member->kind == Node::Kind::kScalar && Trim(member->text).empty()) {
      place[key].Refuse(fmt::format("`{}` is empty; give it a value", key));
    }
  }
}

void CleanPath(std::string& path, std::string_view what, const Place& place) {
  if (path.size() > 1 && path.ends_with('/') && !path.ends_with("//")) path.pop_back();
  if (rules::IsCleanPath(path)) return;
  place.Refuse(fmt::format("the {} {} {}", what, Quote(path),
                           path.starts_with('/')
                               ? "has an empty, `.` or `..` segment; write the path without it"
                               : "is not absolute; write the whole path, starting with `/`"));
}

}  // namespace evpack::config
