#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "config/yaml.h"
#include "importers/container.h"

// Compose files as one tree, the way `docker compose config` would give it.
namespace evpack::importers::compose {

using Variables = std::map<std::string, std::string>;

struct Expanded {
  // It may hold a secret.
  std::string text;
  // The name of a variable that it needs and that is not set, which `text` leaves out.
  std::string unset;
  bool uses_variables = false;
};

// Replaces `$NAME`, `${NAME}`, `${NAME:-default}` and their kin. Throws Error for bad syntax.
Expanded Interpolate(std::string_view text, const Variables& variables, const v1::Origin& origin);
Variables Environment();
// `variables`, and beneath them those of the env files, of which the last wins.
Variables WithEnvFiles(const Variables& variables, const std::vector<std::string>& paths);

struct Source {
  std::string file;
  // Absolute. Relative paths start here.
  std::string folder;
};

// A node of YAML that knows its file, with its variables replaced.
struct Value : Expanded {
  using Kind = config::Node::Kind;

  // The member with this key, or a null value.
  const Value& operator[](std::string_view name) const;
  explicit operator bool() const { return kind != Kind::kNull; }
  // These three need a value that came from a file.
  v1::Origin origin() const;
  [[noreturn]] void Refuse(std::string_view what) const;
  // `path` from the folder of this value's project, absolute and clean, with `~` replaced.
  std::string Resolve(const std::string& path) const;
  // False if null. Throws Error if it is no boolean.
  bool IsTrue() const;
  // An unset variable at any depth, or nothing.
  std::string FirstUnset() const;

  Kind kind = Kind::kNull;
  // A map that was written as a list, and has not been merged since.
  bool listed = false;
  std::string key;
  std::string tag;
  std::shared_ptr<const Source> source;
  size_t line = 1;
  std::vector<Value> children;
};

struct Project {
  // In a service, `networks`, `environment` and `depends_on` are maps. `volumes`, `devices`,
  // `secrets` and `configs` are lists of maps, as in the long syntax.
  Value root;
  Variables variables;
};

// Later files override earlier ones. It follows `extends` and `include`.
Project Load(const std::vector<std::string>& files);

// Adds the networks that the service uses to `all`.
Container ReadService(const Project& project, const Value& service, Containers& all);
// The first key of a map that is neither among the space-separated `known` nor an extension.
const Value* UnknownKey(const Value& map, std::string_view known);

}  // namespace evpack::importers::compose
