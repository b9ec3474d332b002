#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/yaml.h"
#include "importers/fence.h"

// The fields of Kubernetes objects, and label selectors over pods that are known only in part.
namespace evpack::importers::k8s {

// A field that may be absent. Null counts as absent, as it does for the API server. The node and
// the file's name must outlive it. Reading it as a type that it is not throws Error.
class Field {
 public:
  Field(const config::Node& node, std::string_view file)
      : node_(node.kind == config::Node::Kind::kNull ? nullptr : &node),
        key_(node.key),
        file_(file),
        line_(node.line) {}

  explicit operator bool() const { return node_ != nullptr; }
  Field operator[](std::string_view key) const;
  std::string key() const { return std::string(key_); }
  std::string Text(std::string_view otherwise = "") const;
  std::optional<bool> Flag() const;
  std::vector<Field> Items() const;
  std::vector<Field> Members() const;
  Labels AsLabels() const;
  v1::Origin origin() const;

  // Throws Error for any other key: a misspelt key that is passed over changes what is allowed.
  void Expect(std::initializer_list<std::string_view> keys) const;
  [[noreturn]] void Refuse(std::string_view what) const;

 private:
  const config::Node* As(config::Node::Kind kind, std::string_view noun) const;
  std::vector<Field> Children(const config::Node* parent) const;

  const config::Node* node_;
  std::string_view key_;
  std::string_view file_;
  size_t line_;
};

struct Truth {
  enum Level : uint8_t { kNo, kMaybe, kYes };

  static Truth Of(bool holds) { return {holds ? kYes : kNo, ""}; }
  static Truth Maybe(std::string why) { return {kMaybe, std::move(why)}; }
  bool yes() const { return level == kYes; }
  bool no() const { return level == kNo; }
  Truth operator&(const Truth& other) const { return other.level < level ? other : *this; }
  Truth operator|(const Truth& other) const { return other.level > level ? other : *this; }
  Truth operator!() const { return level == kMaybe ? *this : Of(no()); }

  Level level = kYes;
  // For kMaybe: what it depends on, as in "whether the name resolves to a denied address".
  std::string why;
};

// The label that holds a namespace's own name.
inline constexpr std::string_view kNamespaceName = "kubernetes.io/metadata.name";

struct Requirement {
  // Of the pod's namespace, not of the pod.
  bool of_namespace = false;
  std::string key;
  // Sorted. With none, any value will do.
  std::vector<std::string> values;
  bool negated = false;

  bool operator==(const Requirement&) const = default;
};

// A pod must meet every requirement.
using Selector = std::vector<Requirement>;

struct KnownLabels {
  Labels labels;
  // Otherwise it may have other labels too.
  bool complete = false;
};

struct Pod {
  KnownLabels own;
  KnownLabels of_namespace;
  // Further requirements that it is known to meet.
  Selector meets;
};

Requirement InNamespace(const std::string& name);
// `matchLabels` and `matchExpressions`.
Selector ReadSelector(const Field& field, bool of_namespace = false);
Truth Selects(const Selector& selector, const Pod& pod);
// All that is known of a pod from the fact that this selects it.
Pod SelectedBy(const Selector& selector);
// `NAMESPACES/PODS`, as in `default/app=web` or `*/*`, whatever the order of the requirements.
std::string Describe(const Selector& selector);

}  // namespace evpack::importers::k8s
