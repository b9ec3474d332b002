#include "config/config.h"

#include <fmt/core.h>

#include <utility>

#include "base/file.h"
#include "config/additions.h"
#include "config/constraints.h"
#include "config/message_reader.h"
#include "config/source_text.h"
#include "config/yaml.h"

namespace evpack::config {
namespace {

using google::protobuf::Descriptor;

// The file's one document, which is a map. `what` is "plan" or "policy".
Node OnlyDocument(std::string_view text, std::string_view file, std::string_view what) {
  std::vector<Node> documents = ParseYaml(text, file);
  std::erase_if(documents, [](const Node& node) { return node.kind == Node::Kind::kNull; });
  if (documents.empty()) {
    FailAt(file, 1,
           fmt::format("the file is empty; a {} starts with `version: 1`, and `evpack init` writes "
                       "one",
                       what));
  }
  if (documents.size() > 1) {
    FailAt(file, documents[1].line, "a second document starts here; keep one document a file");
  }
  if (documents[0].kind != Node::Kind::kMap) {
    FailAt(file, documents[0].line,
           fmt::format("this is not a {}; expected `key: value` lines, starting with `version: 1`",
                       what));
  }
  return std::move(documents[0]);
}

// Whether the file has a key that `type` has and `other` lacks.
bool HasKeyOnlyOf(const Place& top, const Descriptor& type, const Descriptor& other) {
  for (int i = 0; i < type.field_count(); ++i) {
    const auto& key = type.field(i)->name();
    if (key == "version" || other.FindFieldByName(key) != nullptr) continue;
    if (top.Find(key) != nullptr) return true;
  }
  return false;
}

bool HasPlanKey(const Place& top) {
  return top.Find("sandbox") != nullptr ||
         HasKeyOnlyOf(top, *v1::Plan::descriptor(), *v1::Policy::descriptor());
}

bool HasPolicyKey(const Place& top) {
  return HasKeyOnlyOf(top, *v1::Policy::descriptor(), *v1::Plan::descriptor());
}

// Comes before the other keys are read, because a newer file may well have unknown ones.
void CheckVersion(const Place& top, std::string_view what) {
  const Node* version = top.Find("version");
  if (version == nullptr) {
    top.Refuse(fmt::format("no `version`; if this is a {}, add the line `version: 1`", what));
  }
  const std::string& text = version->text;
  if (text == "1") return;
  if (!text.empty() && text[0] != '0' && text.find_first_not_of("0123456789") == text.npos) {
    top["version"].Refuse(
        fmt::format("version {} is newer than this program, which reads version 1; upgrade evpack",
                    Quote(text)));
  }
  top["version"].Refuse("`version` is not valid; write `version: 1`");
}

}  // namespace

PlanFile ReadPlan(const std::string& path) {
  return ParsePlan(ReadFile(path, kMaxYamlBytes), path);
}

PlanFile ParsePlan(std::string_view text, const std::string& name) {
  const Node root = OnlyDocument(text, name, "plan");
  const Place top(root, name);
  if (HasPolicyKey(top) && !HasPlanKey(top)) {
    top.Refuse("this is a policy, not a plan; give the harness's plan.yaml");
  }
  CheckVersion(top, "plan");
  if (top.Find("pins") != nullptr)
    top["pins"].Refuse("the harness fills in `pins`; remove the key");
  PlanFile file;
  ReadMessage(top, file.plan, ApplyConstraints, {"version", "sandbox"});
  if (top.Find("sandbox") != nullptr) ReadMessage(top["sandbox"], file.sandbox, ApplyConstraints);
  return file;
}

v1::Policy ReadPolicy(const std::string& path) {
  return ParsePolicy(ReadFile(path, kMaxYamlBytes), path);
}

v1::Policy ParsePolicy(std::string_view text, const std::string& name) {
  Node root = OnlyDocument(text, name, "policy");
  const Place top(root, name);
  if (HasPlanKey(top) && !HasPolicyKey(top)) {
    top.Refuse("this is a plan, not a policy; give the reviewer's policy.yaml");
  }
  CheckVersion(top, "policy");
  MergeAdditions(root, name);
  v1::Policy policy;
  ReadMessage(top, policy, ApplyConstraints);
  return policy;
}

}  // namespace evpack::config
