#include "config/additions.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <iterator>
#include <utility>

#include "base/text.h"
#include "config/checks.h"
#include "config/place.h"
#include "config/source_text.h"

namespace evpack::config {
namespace {

bool IsAddition(const Node& member) {
  const std::string key = Folded(member.key);
  return key.starts_with("also") && key.find_first_not_of("0123456789", 4) == std::string::npos;
}

// One value stands for a list of one, and none for an empty one.
void MakeList(Node& member) {
  if (member.kind == Node::Kind::kList) return;
  Node list{.kind = Node::Kind::kList, .line = member.line, .key = member.key, .tag = member.tag};
  if (member.kind != Node::Kind::kNull) list.children.push_back(std::move(member));
  member = std::move(list);
}

}  // namespace

void MergeAdditions(Node& policy, std::string_view file) {
  const std::vector<std::string> keys = {"systems", "outputs", "accepted_credentials",
                                         "accepted_devices", "accepted_capabilities"};
  std::vector<Node>& members = policy.children;
  const auto first = std::stable_partition(members.begin(), members.end(), std::not_fn(IsAddition));
  std::vector<Node> additions(std::make_move_iterator(first),
                              std::make_move_iterator(members.end()));
  members.erase(first, members.end());

  for (Node& addition : additions) {
    const Place place(addition, file);
    RefuseTag(place);
    if (addition.kind == Node::Kind::kList || addition.kind == Node::Kind::kScalar) {
      place.Refuse(fmt::format("{} takes `key: value` lines; the keys there are: {}",
                               Quote(addition.key), Join(keys, ", ")));
    }
    Unique seen("key");
    for (Node& list : addition.children) {
      const std::string key = Folded(list.key);
      if (std::ranges::find(keys, key, Folded) == keys.end()) {
        place.Of(list).Refuse(fmt::format("{} cannot add to {}; {}", Quote(addition.key),
                                          Quote(list.key), Suggest(list.key, keys)));
      }
      seen.Add(key, place.Of(list));
      RefuseTag(place.Of(list));
      const auto own =
          std::ranges::find(members, key, [](const Node& member) { return Folded(member.key); });
      if (own == members.end()) {
        members.push_back(std::move(list));
        continue;
      }
      MakeList(*own);
      MakeList(list);
      std::ranges::move(list.children, std::back_inserter(own->children));
    }
  }
}

}  // namespace evpack::config
