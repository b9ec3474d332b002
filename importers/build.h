#pragma once

#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>

#include "config/yaml.h"
#include "importers/fence.h"

// What the fence importers share.
namespace evpack::importers {

v1::Origin At(std::string_view file, size_t line);

// Adds a reading whose fence has an empty network and one enforcer. The reference lasts until the
// next reading is added.
v1::Fence& AddFence(Imported& imported, const std::string& subject, const std::string& enforcer,
                    const std::string& version = "");
v1::Exit& AddExit(v1::Fence& fence, const std::string& name, v1::Exit::Channel channel,
                  v1::Action otherwise);
// The rule matches nothing until it is given a `match`.
v1::Rule& AddRule(v1::Exit& exit, v1::Action action, const v1::Origin& origin);
void AddUnmodelled(google::protobuf::RepeatedPtrField<v1::Unmodelled>& list,
                   const std::string& what, const v1::Origin& origin);

// Throws Error if the query has a key of `--as` that is not among these, or asks about a pod.
void RequireKeys(const FenceQuery& query, std::string_view kind,
                 std::initializer_list<std::string_view> keys);

// The documents of a YAML or JSON file that are not empty.
std::vector<config::Node> ReadDocuments(const std::string& path);
// The member of a map with exactly this key, unless it is absent or null. `map` may be null.
const config::Node* Member(const config::Node* map, std::string_view key);
// The text of that member, or nothing.
std::string Text(const config::Node* map, std::string_view key);

}  // namespace evpack::importers
