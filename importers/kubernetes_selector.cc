#include "importers/kubernetes_selector.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "config/place.h"
#include "importers/build.h"

namespace evpack::importers::k8s {
namespace {

using Kind = config::Node::Kind;

Requirement ReadExpression(const Field& field, bool of_namespace) {
  field.Expect({"key", "operator", "values"});
  const std::string op = Lower(field["operator"].Text());
  const bool takes_values = op == "in" || op == "notin";
  if (!takes_values && op != "exists" && op != "doesnotexist") {
    field["operator"].Refuse("the operator must be In, NotIn, Exists or DoesNotExist");
  }
  std::set<std::string> values;
  for (const Field& value : field["values"].Items()) values.insert(value.Text());
  if (takes_values == values.empty()) {
    field.Refuse("give `values` with In and NotIn, and none with Exists and DoesNotExist");
  }
  if (field["key"].Text().empty()) field.Refuse("the expression has no `key`; name a label");
  return {of_namespace,
          field["key"].Text(),
          {values.begin(), values.end()},
          op == "notin" || op == "doesnotexist"};
}

// As if the requirement were not negated.
Truth HasLabel(const Requirement& wanted, const Pod& pod) {
  const KnownLabels& known = wanted.of_namespace ? pod.of_namespace : pod.own;
  if (const auto found = known.labels.find(wanted.key); found != known.labels.end()) {
    return Truth::Of(wanted.values.empty() || std::ranges::count(wanted.values, found->second) > 0);
  }
  // Every pod has these, though they are in no manifest.
  const bool is_name = wanted.of_namespace && wanted.key == kNamespaceName;
  const bool implicit = is_name || wanted.key.starts_with("io.cilium.k8s.policy.");
  if (implicit && wanted.values.empty()) return Truth::Of(true);
  if (known.complete && !implicit) return Truth::Of(false);
  if (is_name) return Truth::Maybe("the pod's namespace, which `ns` would give");
  if (!wanted.of_namespace) {
    return Truth::Maybe(fmt::format("the pod's label `{}`, which was not given", wanted.key));
  }
  return Truth::Maybe(fmt::format(
      "the namespace's label `{}`, which a Namespace in the files would give", wanted.key));
}

std::string Spelling(const Requirement& requirement) {
  std::string values = Join(requirement.values, "|");
  const char* negation = requirement.negated ? "!" : "";
  if (requirement.values.empty()) return negation + requirement.key;
  if (requirement.of_namespace && requirement.key == kNamespaceName && !requirement.negated) {
    return values;
  }
  return fmt::format("{}{}={}", requirement.key, negation, values);
}

std::string Spelling(const Selector& selector, bool of_namespace) {
  std::set<std::string> parts;
  for (const Requirement& requirement : selector) {
    if (requirement.of_namespace != of_namespace) continue;
    // A bare word is a namespace's name, so a namespace's label is never left bare.
    const bool bare = of_namespace && requirement.values.empty() && !requirement.negated;
    parts.insert(Spelling(requirement) + (bare ? "=*" : ""));
  }
  return parts.empty() ? "*" : Join({parts.begin(), parts.end()}, ",");
}

}  // namespace

const config::Node* Field::As(Kind kind, std::string_view noun) const {
  if (node_ != nullptr && node_->kind != kind) {
    Refuse(fmt::format("{} must be {}; check its indentation and dashes",
                       key_.empty() ? "this item" : fmt::format("`{}`", Printable(key_)), noun));
  }
  return node_;
}

Field Field::operator[](std::string_view key) const {
  if (const config::Node* member = Member(As(Kind::kMap, "a map"), key)) return {*member, file_};
  Field absent = *this;
  absent.node_ = nullptr;
  return absent;
}

std::string Field::Text(std::string_view otherwise) const {
  const config::Node* node = As(Kind::kScalar, "one value");
  return node == nullptr || node->text.empty() ? std::string(otherwise) : node->text;
}

std::optional<bool> Field::Flag() const {
  if (node_ == nullptr) return std::nullopt;
  // kubectl reads YAML 1.1.
  const std::string text = Lower(Text());
  if (text == "true" || text == "yes" || text == "on" || text == "y") return true;
  if (text == "false" || text == "no" || text == "off" || text == "n") return false;
  Refuse(fmt::format("`{}` must be true or false", Printable(key_)));
}

std::vector<Field> Field::Children(const config::Node* parent) const {
  std::vector<Field> children;
  if (parent == nullptr) return children;
  for (const config::Node& child : parent->children) children.emplace_back(child, file_);
  return children;
}

std::vector<Field> Field::Items() const { return Children(As(Kind::kList, "a list")); }

std::vector<Field> Field::Members() const { return Children(As(Kind::kMap, "a map")); }

Labels Field::AsLabels() const {
  Labels labels;
  for (const Field& member : Members()) labels[member.key()] = member.Text();
  return labels;
}

v1::Origin Field::origin() const { return At(file_, line_); }

void Field::Expect(std::initializer_list<std::string_view> keys) const {
  for (const Field& member : Members()) {
    if (std::ranges::count(keys, member.key_) > 0) continue;
    member.Refuse(fmt::format("unknown key `{}`; {}", Printable(member.key_),
                              config::Suggest(member.key_, {keys.begin(), keys.end()})));
  }
}

void Field::Refuse(std::string_view what) const { Fail("{}:{}: {}", file_, line_, what); }

Requirement InNamespace(const std::string& name) {
  return {true, std::string(kNamespaceName), {name}};
}

Selector ReadSelector(const Field& field, bool of_namespace) {
  field.Expect({"matchLabels", "matchExpressions"});
  Selector selector;
  for (const auto& [key, value] : field["matchLabels"].AsLabels()) {
    selector.push_back({of_namespace, key, {value}});
  }
  for (const Field& expression : field["matchExpressions"].Items()) {
    selector.push_back(ReadExpression(expression, of_namespace));
  }
  return selector;
}

Truth Selects(const Selector& selector, const Pod& pod) {
  Truth all;
  for (const Requirement& requirement : selector) {
    if (std::ranges::count(pod.meets, requirement) > 0) continue;
    const Truth has = HasLabel(requirement, pod);
    all = all & (requirement.negated ? !has : has);
  }
  return all;
}

Pod SelectedBy(const Selector& selector) {
  Pod pod{.meets = selector};
  for (const Requirement& requirement : selector) {
    if (requirement.negated || requirement.values.size() != 1) continue;
    KnownLabels& known = requirement.of_namespace ? pod.of_namespace : pod.own;
    known.labels[requirement.key] = requirement.values[0];
  }
  return pod;
}

std::string Describe(const Selector& selector) {
  return Spelling(selector, true) + "/" + Spelling(selector, false);
}

}  // namespace evpack::importers::k8s
