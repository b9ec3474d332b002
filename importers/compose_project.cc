#include "importers/compose_project.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "config/source_text.h"
#include "importers/build.h"
#include "importers/container.h"

namespace evpack::importers::compose {
namespace {

namespace fs = std::filesystem;
using Kind = Value::Kind;

constexpr size_t kMaxFiles = 200;
constexpr size_t kMaxChain = 32;
constexpr size_t kMaxProjectBytes = size_t{256} << 20;

Value* Find(Value& map, std::string_view key) {
  const auto found = std::ranges::find(map.children, key, &Value::key);
  return map.kind != Kind::kMap || found == map.children.end() ? nullptr : &*found;
}

// A new value at the place of `from`.
Value Derived(const Value& from, Kind kind, std::string_view key, std::string_view text = "") {
  Value value;
  value.text = text;
  value.unset = from.unset;
  value.uses_variables = from.uses_variables;
  value.kind = kind;
  value.key = key;
  value.source = from.source;
  value.line = from.line;
  return value;
}

// `[a, b=c]` as `{a: null, b: c}`.
void ListToMap(Value& list) {
  if (list.kind != Kind::kList) return;
  std::map<std::string, Value> members;
  for (const Value& item : list.children) {
    if (item.kind != Kind::kScalar) item.Refuse("this item must be a word; remove its colon");
    const size_t equals = item.text.find('=');
    const std::string key = item.text.substr(0, equals);
    members[key] = equals == item.text.npos
                       ? Derived(item, Kind::kNull, key)
                       : Derived(item, Kind::kScalar, key, item.text.substr(equals + 1));
  }
  list.kind = Kind::kMap;
  list.listed = true;
  list.children.clear();
  for (auto& [key, member] : members) list.children.push_back(std::move(member));
}

// The long syntax of an item of `volumes`, `devices`, `secrets` or `configs`.
Value LongSyntax(const Value& item, const std::string& list) {
  Value map = Derived(item, Kind::kMap, "");
  const auto set = [&](std::string_view key, std::string_view text) {
    map.children.push_back(Derived(item, Kind::kScalar, key, text));
  };
  const std::vector<std::string_view> parts = Split(item.text, ':');
  if (list != "volumes") {
    set("source", parts[0]);
    if (parts.size() > 1) set("target", parts[1]);
    return map;
  }
  if (item.unset.empty() && (parts.size() > 3 || std::ranges::count(parts, "") > 0)) {
    item.Refuse("write this volume as SOURCE:TARGET or SOURCE:TARGET:MODE");
  }
  const std::string target(parts[parts.size() > 1 ? 1 : 0]);
  set("target", target.starts_with('/') ? CleanPath("/", target) : target);
  set("type", parts.size() > 1 && parts[0].find_first_of("./~") == 0 ? "bind" : "volume");
  if (parts.size() > 1) set("source", parts[0]);
  bool read_only = false;
  for (const std::string_view mode : Split(parts.size() > 2 ? parts[2] : "", ',')) {
    if (mode == "ro" || mode == "rw") read_only = mode == "ro";
  }
  if (read_only) set("read_only", "true");
  return map;
}

void RequireKind(const Value& value, Kind kind) {
  if (!value || value.kind == kind) return;
  value.Refuse(fmt::format("{} must be a {}; check its indentation and dashes",
                           config::Quote(value.key), kind == Kind::kMap ? "mapping" : "list"));
}

void NormalizeService(Value& service) {
  RequireKind(service, Kind::kMap);
  for (Value& field : service.children) {
    if (IsAmong(field.key, "networks environment depends_on")) {
      ListToMap(field);
      RequireKind(field, Kind::kMap);
    } else if (IsAmong(field.key, "tmpfs env_file") && field.kind == Kind::kScalar) {
      field.children = {Derived(field, Kind::kScalar, "", field.text)};
      field.kind = Kind::kList;
    } else if (IsAmong(field.key, "volumes devices secrets configs")) {
      RequireKind(field, Kind::kList);
      for (Value& item : field.children) {
        if (item.kind == Kind::kScalar) item = LongSyntax(item, field.key);
        if (item && item.kind != Kind::kMap) item.Refuse("this item is a list; remove a dash");
      }
    } else if (IsAmong(field.key, "cap_add cap_drop security_opt volumes_from profiles ports")) {
      RequireKind(field, Kind::kList);
    } else if (IsAmong(field.key, "network_mode pid ipc cgroup runtime") &&
               !field.children.empty()) {
      field.Refuse(fmt::format("`{}` takes one word; put it in quotes", field.key));
    }
  }
}

// Of the items that have one target, only the last counts.
void KeepLastOfEachTarget(Value& list) {
  std::set<std::string> targets;
  std::vector<Value> kept;
  for (auto item = list.children.rbegin(); item != list.children.rend(); ++item) {
    const Value& target = (*item)["target"] ? (*item)["target"] : (*item)["source"];
    if (target.text.empty() || targets.insert(target.text).second) kept.push_back(std::move(*item));
  }
  list.children.assign(kept.rbegin(), kept.rend());
}

// The tags of `over` stay in the result, since they also apply to what that is later merged into.
void Merge(Value& base, Value over) {
  if (!over && over.tag != "!reset" && over.tag != "!override" && over.unset.empty()) return;
  if (over.tag == "!reset" || over.tag == "!override" || base.kind != over.kind ||
      over.kind == Kind::kScalar) {
    base = std::move(over);
    return;
  }
  base.listed = false;
  for (Value& child : over.children) {
    if (Value* same = Find(base, child.key)) {
      Merge(*same, std::move(child));
    } else {
      base.children.push_back(std::move(child));
    }
  }
}

void ApplyTags(Value& value) {
  value.tag.clear();
  std::erase_if(value.children, [](const Value& child) { return child.tag == "!reset"; });
  for (Value& child : value.children) ApplyTags(child);
}

// The path of a file that `reference` names. It is relative if the referring file's is.
std::string FileNamed(const Value& reference) {
  if (reference.kind != Kind::kScalar) reference.Refuse("this must be the path of a file");
  if (!reference.unset.empty()) {
    reference.Refuse(fmt::format("this path needs the variable {}; set it", reference.unset));
  }
  std::string path = reference.Resolve(reference.text);
  std::error_code error;
  if (!fs::exists(path, error)) {
    reference.Refuse("no such file here; correct the path, or fetch it if it is remote");
  }
  if (reference.source->file.starts_with('/')) return path;
  return fs::path(path).lexically_proximate(fs::current_path()).string();
}

std::vector<std::string> FilesNamed(const Value& references) {
  if (references.kind == Kind::kScalar) return {FileNamed(references)};
  std::vector<std::string> files;
  for (const Value& item : references.children) files.push_back(FileNamed(item));
  return files;
}

std::string FolderOf(const std::string& file) {
  return CleanPath("/", fs::absolute(file).parent_path().string());
}

Variables WithDotEnv(const Variables& variables, const std::string& folder) {
  const std::string path = CleanPath(folder, ".env");
  std::error_code error;
  return fs::is_regular_file(path, error) ? WithEnvFiles(variables, {path}) : variables;
}

class Loader {
 public:
  Value Load(const std::vector<std::string>& files, const std::string& folder,
             const Variables& variables, size_t depth) {
    Value root;
    for (const std::string& file : files) {
      for (Value& document : Read(file, folder, variables)) {
        Extend(document, variables);
        for (const Value& entry : document["include"].children) {
          Merge(root, Include(entry, variables, depth + 1));
        }
        Merge(root, std::move(document));
        ApplyTags(root);
      }
    }
    return root;
  }

 private:
  void Charge(const Value& value) {
    bytes_ += sizeof(Value) + value.text.size();
    if (bytes_ > kMaxProjectBytes) value.Refuse("the project expands to more than 256 MiB");
    for (const Value& child : value.children) Charge(child);
  }

  Value Convert(const config::Node& node, const std::shared_ptr<const Source>& source,
                const Variables& variables) {
    Value value;
    value.key = node.key;
    value.tag = node.tag;
    value.source = source;
    value.line = node.line;
    if (node.tag == "!reset") return value;
    value.kind = node.kind;
    if (node.kind == Kind::kScalar) {
      static_cast<Expanded&>(value) = Interpolate(node.text, variables, value.origin());
    }
    Charge(value);
    for (const config::Node& child : node.children) {
      value.children.push_back(Convert(child, source, variables));
    }
    return value;
  }

  std::vector<Value> Read(const std::string& file, const std::string& folder,
                          const Variables& variables) {
    if (++files_ > kMaxFiles) {
      config::FailAt(file, 1, fmt::format("more than {} files are read; join some", kMaxFiles));
    }
    const auto source = std::make_shared<const Source>(Source{file, folder});
    std::vector<Value> documents;
    for (const config::Node& node : ReadDocuments(file)) {
      Value& root = documents.emplace_back(Convert(node, source, variables));
      if (root.kind != Kind::kMap) root.Refuse("this is not a Compose file; it needs `services:`");
      RequireKind(root["include"], Kind::kList);
      for (const char* section : {"services", "networks", "volumes", "secrets", "configs"}) {
        RequireKind(root[section], Kind::kMap);
        for (const Value& entry : root[section].children) RequireKind(entry, Kind::kMap);
      }
      if (root["services"].children.size() > kMaxContainers) {
        root["services"].Refuse(fmt::format("more than {} services; split them", kMaxContainers));
      }
      if (Value* services = Find(root, "services")) {
        for (Value& service : services->children) NormalizeService(service);
      }
    }
    return documents;
  }

  void Extend(Value& document, const Variables& variables) {
    Value* services = Find(document, "services");
    if (services == nullptr) return;
    const Value written = *services;
    extended_files_.clear();
    for (Value& service : services->children) service = Extended(service, written, variables, 0);
  }

  const Value& ServicesOf(const std::string& file, const Variables& variables) {
    const auto [entry, is_new] = extended_files_.try_emplace(file);
    if (is_new) {
      for (const Value& document : Read(file, FolderOf(file), variables)) {
        Merge(entry->second, document["services"]);
      }
    }
    return entry->second;
  }

  Value Extended(const Value& service, const Value& siblings, const Variables& variables,
                 size_t depth) {
    Charge(service);
    const Value& extends = service["extends"];
    if (!extends) return service;
    if (depth > kMaxChain) extends.Refuse("`extends` goes round in a circle; break it");
    const Value& name = extends.kind == Kind::kMap ? extends["service"] : extends;
    const Value& services =
        extends["file"] ? ServicesOf(FileNamed(extends["file"]), variables) : siblings;
    const Value& parent = services[name.text];
    if (!parent.source) extends.Refuse("`extends` names no service of that file; correct it");
    Value base = Extended(parent, services, variables, depth + 1);
    ApplyTags(base);
    Value own = service;
    // Compose resets before it turns the parent's list into a map, so the network stays.
    if (Value* networks = Find(own, "networks"); networks != nullptr && base["networks"].listed) {
      std::erase_if(networks->children, [](const Value& entry) { return entry.tag == "!reset"; });
    }
    Merge(base, std::move(own));
    base.key = service.key;
    base.source = service.source;
    base.line = service.line;
    return base;
  }

  Value Include(const Value& entry, const Variables& variables, size_t depth) {
    if (depth > kMaxChain) entry.Refuse("`include` goes round in a circle; break it");
    const auto files = FilesNamed(entry.kind == Kind::kMap ? entry["path"] : entry);
    if (files.empty()) entry.Refuse("this include has no `path`; add one");
    const Value& directory = entry["project_directory"];
    const std::string folder =
        directory ? CleanPath(fs::current_path(), FileNamed(directory)) : FolderOf(files[0]);
    return Load(files, folder,
                entry["env_file"] ? WithEnvFiles(variables, FilesNamed(entry["env_file"]))
                                  : WithDotEnv(variables, folder),
                depth);
  }

  size_t files_ = 0;
  size_t bytes_ = 0;
  std::map<std::string, Value> extended_files_;
};

}  // namespace

const Value& Value::operator[](std::string_view name) const {
  static const Value null;
  const auto found = std::ranges::find(children, name, &Value::key);
  return kind != Kind::kMap || found == children.end() ? null : *found;
}

v1::Origin Value::origin() const { return At(source->file, line); }

void Value::Refuse(std::string_view what) const { config::FailAt(source->file, line, what); }

std::string Value::Resolve(const std::string& path) const {
  if (!path.starts_with('~')) return CleanPath(source->folder, path);
  const std::string home = Environment()["HOME"];
  if (!home.starts_with('/')) Refuse("`~` needs the variable HOME; set it");
  return CleanPath(home, "./" + path.substr(1));
}

bool Value::IsTrue() const {
  if (IsAmong(Lower(text), "true yes y on")) return true;
  if (!*this || !unset.empty() || IsAmong(Lower(text), "false no n off")) return false;
  Refuse(fmt::format("{} must be true or false", config::Quote(key)));
}

std::string Value::FirstUnset() const {
  std::string name = unset;
  for (const Value& child : children) {
    if (name.empty()) name = child.FirstUnset();
  }
  return name;
}

const Value* UnknownKey(const Value& map, std::string_view known) {
  const auto found = std::ranges::find_if(map.children, [&](const Value& member) {
    return !member.key.starts_with("x-") && !IsAmong(member.key, known);
  });
  return found == map.children.end() ? nullptr : &*found;
}

Project Load(const std::vector<std::string>& files) {
  const std::string folder = FolderOf(files.at(0));
  Project project{.variables = WithDotEnv(Environment(), folder)};
  project.root = Loader().Load(files, folder, project.variables, 0);
  Value* services = Find(project.root, "services");
  if (services == nullptr || services->children.empty()) {
    config::FailAt(files[0], 1, "there are no `services`; is this a Compose file?");
  }
  for (Value& service : services->children) {
    for (Value& field : service.children) {
      if (IsAmong(field.key, "volumes devices")) KeepLastOfEachTarget(field);
    }
  }
  return project;
}

}  // namespace evpack::importers::compose
