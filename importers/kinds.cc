#include "importers/kinds.h"

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "config/source_text.h"
#include "importers/build.h"

namespace evpack::importers {
namespace {

struct Kind {
  std::string_view name;
  Imported (*import)(const FenceQuery&);
};

const std::vector<Kind>& Kinds() {
  static const std::vector<Kind> kKinds = {
      // A proxy.
      {"squid", ImportSquid},

      // A cluster.
      {"k8s", ImportKubernetes},
      {"cilium", ImportCilium},

      // One machine.
      {"srt", ImportSandboxRuntime},
      {"compose", ImportCompose},
      {"docker", ImportDocker},

  };
  return kKinds;
}

bool IsSquid(const std::string& text) {
  return std::ranges::any_of(Split(text, '\n'), [](std::string_view line) {
    line = Trim(line);
    const std::string word = Lower(line.substr(0, line.find_first_of(" \t")));
    return word == "http_access" || word == "http_port" || word == "acl" ||
           (word == "include" && line.ends_with(".conf"));
  });
}

// Empty if the object says nothing about the kind.
std::string KindOf(const config::Node& object) {
  const config::Node* list =
      object.kind == config::Node::Kind::kList ? &object : Member(&object, "items");
  if (list != nullptr) {
    std::string kind = Member(&object, "apiVersion") != nullptr ? "k8s" : "";
    for (const config::Node& item : list->children) {
      if (kind.empty() || KindOf(item) == "cilium") kind = KindOf(item);
    }
    return kind;
  }
  const auto has = [&](std::string_view key) { return Member(&object, key) != nullptr; };
  if (Text(&object, "kind").starts_with("Cilium")) return "cilium";
  if (has("apiVersion") && has("kind")) return "k8s";
  if (has("HostConfig") || (has("Id") && has("Driver"))) return "docker";
  if (has("id") && has("driver") && has("dns_enabled")) return "docker";
  if (has("services") || has("include")) return "compose";
  return has("network") || has("filesystem") ? "srt" : "";
}

}  // namespace

std::vector<std::string> FenceKinds() {
  std::vector<std::string> names;
  for (const Kind& kind : Kinds()) names.emplace_back(kind.name);
  return names;
}

Imported ImportFence(std::string_view kind, const FenceQuery& query) {
  const auto found = std::ranges::find(Kinds(), kind, &Kind::name);
  if (found == Kinds().end())
    Fail("{} is no kind of fence; choose one of {}", kind, Join(FenceKinds(), ", "));
  return found->import(query);
}

std::string DetectKind(const std::string& path) {
  std::string kind;
  const std::string text = config::CleanText(ReadFile(path, config::kMaxYamlBytes), path);
  const bool squid = IsSquid(text);
  try {
    for (const config::Node& document : ReadDocuments(path)) {
      if (kind.empty() || KindOf(document) == "cilium") kind = KindOf(document);
    }
  } catch (const Error&) {
    // The outputs of several `docker inspect` commands, one after another, are no one document.
    if (text.find("\"HostConfig\"") != std::string::npos) return "docker";
    if (!squid) throw;
  }
  // A Compose file or a ConfigMap can hold a whole squid.conf, so YAML has the first word.
  if (!kind.empty()) return kind;
  if (squid) return "squid";
  Fail("{}: cannot tell what kind of file this is; give --kind, one of {}", path,
       Join(FenceKinds(), ", "));
}

}  // namespace evpack::importers
