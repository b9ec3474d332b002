#include "importers/build.h"

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"

namespace evpack::importers {

v1::Origin At(std::string_view file, size_t line) {
  v1::Origin origin;
  origin.set_file(std::string(file));
  origin.set_line(static_cast<uint32_t>(line));
  return origin;
}

v1::Fence& AddFence(Imported& imported, const std::string& subject, const std::string& enforcer,
                    const std::string& version) {
  v1::FenceReading& reading = imported.readings.emplace_back();
  reading.set_subject(subject);
  v1::Fence& fence = *reading.mutable_fence();
  fence.mutable_network();
  v1::Enforcer& named = *fence.add_enforcers();
  named.set_name(enforcer);
  named.set_version(version);
  return fence;
}

v1::Exit& AddExit(v1::Fence& fence, const std::string& name, v1::Exit::Channel channel,
                  v1::Action otherwise) {
  v1::Exit& exit = *fence.mutable_network()->add_exits();
  exit.set_name(name);
  exit.set_channel(channel);
  exit.set_otherwise(otherwise);
  return exit;
}

v1::Rule& AddRule(v1::Exit& exit, v1::Action action, const v1::Origin& origin) {
  v1::Rule& rule = *exit.add_rules();
  rule.set_action(action);
  *rule.mutable_origin() = origin;
  return rule;
}

void AddUnmodelled(google::protobuf::RepeatedPtrField<v1::Unmodelled>& list,
                   const std::string& what, const v1::Origin& origin) {
  v1::Unmodelled& added = *list.Add();
  added.set_what(what);
  *added.mutable_origin() = origin;
}

void RequireKeys(const FenceQuery& query, std::string_view kind,
                 std::initializer_list<std::string_view> keys) {
  if (query.to_pod) Fail("{} has no pods; give --to HOST:PORT", kind);
  for (const auto& [key, value] : query.as) {
    if (std::ranges::count(keys, key) > 0) continue;
    Fail("--as {}: {} has no use for this key; it takes {}", key, kind,
         Join({keys.begin(), keys.end()}, ", "));
  }
}

std::vector<config::Node> ReadDocuments(const std::string& path) {
  auto documents = config::ParseYaml(ReadFile(path, config::kMaxYamlBytes), path);
  std::erase_if(documents,
                [](const config::Node& node) { return node.kind == config::Node::Kind::kNull; });
  return documents;
}

const config::Node* Member(const config::Node* map, std::string_view key) {
  if (map == nullptr || map->kind != config::Node::Kind::kMap) return nullptr;
  const auto found = std::ranges::find(map->children, key, &config::Node::key);
  return found == map->children.end() || found->kind == config::Node::Kind::kNull ? nullptr
                                                                                  : &*found;
}

std::string Text(const config::Node* map, std::string_view key) {
  const config::Node* member = Member(map, key);
  return member == nullptr ? "" : member->text;
}

}  // namespace evpack::importers
