#include "harness/folder/folder.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "evpack/evpack.h"
#include "format/key_reference.h"
#include "format/keys.h"
#include "harness/system/environment.h"

namespace evpack::harness {
namespace {

namespace fs = std::filesystem;

std::string MakeFolder(std::string path, mode_t mode) {
  if (mkdir(path.c_str(), mode) != 0 && errno != EEXIST) FailErrno("{}: cannot create", path);
  return path;
}

std::string Beside(const std::string& file) { return fs::path(file).parent_path(); }

std::string Resolve(const std::string& folder, const std::string& path, std::string_view key) {
  std::error_code error;
  std::string resolved = fs::canonical(fs::path(folder) / path, error);
  if (path.empty() || error) {
    Fail("plan.yaml: `{}` is \"{}\": {}; create it or correct the path", key, Printable(path),
         error ? error.message() : "it is required");
  }
  return resolved;
}

void AddMounts(const std::string& folder,
               const google::protobuf::RepeatedPtrField<v1::Sandbox::Bind>& mounts,
               std::string_view key, Spec& spec) {
  for (const v1::Sandbox::Bind& mount : mounts) {
    const std::string source = Resolve(folder, mount.source(), key);
    const fs::path target = mount.target().empty() ? fs::path(folder) / mount.source()
                                                   : fs::path(kWorkspace) / mount.target();
    spec.binds.push_back({source, target.lexically_normal(), mount.writable()});
  }
  // Otherwise a mount would cover an earlier one below it.
  std::ranges::stable_sort(spec.binds, {}, &Bind::target);
}

std::string KeyVariable(std::string role) {
  for (char& c : role) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return "EVPACK_" + role + "_KEY";
}

bool IsKeyVariable(std::string_view name) {
  return name.starts_with("EVPACK_") && name.ends_with("_KEY");
}

// The resolved file or socket that a key variable names; empty if there is none. A variable that is
// wrong is an error only for the command that signs with it.
std::string PathNamedBy(const std::string& variable) {
  try {
    const std::string reference = "env:" + variable;
    std::error_code error;
    return fs::canonical(format::KeyReference::Resolve(reference).Path(), error);
  } catch (const Error&) {
    return "";
  }
}

}  // namespace

// Going by the value too covers `env:NAME`, and a CI secret that is exported under two names.
std::vector<std::string> WithoutKeys(std::vector<std::string> variables) {
  std::erase_if(variables, [](const std::string& variable) {
    return IsKeyVariable(NameOf(variable)) || format::HoldsSecretKey(variable);
  });
  return variables;
}

std::optional<std::string> ParseRunId(std::string_view hex) {
  std::string id(EVPACK_RUN_ID_SIZE, '\0');
  if (hex.size() != 2 * id.size()) return std::nullopt;
  for (size_t i = 0; i < id.size(); ++i) {
    unsigned char byte = 0;
    std::from_chars(&hex[2 * i], &hex[2 * i] + 2, byte, 16);
    id[i] = static_cast<char>(byte);
  }
  if (Hex(id) != Lower(hex)) return std::nullopt;
  return id;
}

Folder::Folder(const std::string& path, const std::string& plan)
    : path_(fs::canonical(path)), plan_(Path("plan.yaml")) {
  if (!fs::exists(plan_)) {
    Fail("{}: no plan.yaml here; go to a folder made by `evpack init DIR`", Printable(path_));
  }
  if (plan.empty()) return;
  std::error_code error;
  const fs::path given = fs::absolute(plan);
  if (!fs::is_regular_file(given, error)) {
    Fail("--plan {}: is no file; name a copy of plan.yaml", Printable(plan));
  }
  plan_ = fs::canonical(given.parent_path()) / given.filename();
}

Key Folder::LoadKey(const std::string& role, const Tell& tell) const {
  const std::string variable = KeyVariable(role);
  const bool named = std::getenv(variable.c_str()) != nullptr;
  if (!named && !fs::exists(KeyPath(role))) {
    Fail("{}: no such file; put the {}'s key there, or set ${}", Printable(KeyPath(role)), role,
         variable);
  }
  Key key = Key::Load(named ? "env:" + variable : KeyPath(role));
  // Not a refusal: git checks files out as 0644, and nothing should stand in the way of a stop.
  if (!key.Warning().empty()) tell("warning: " + key.Warning());
  return key;
}

config::PlanFile Folder::ReadPlan() const { return config::ReadPlan(plan_); }

const std::optional<v1::Policy>& Folder::LocalPolicy() const {
  if (policy_) return *policy_;
  try {
    return policy_.emplace(config::ReadPolicy(Path("policy.yaml")));
  } catch (const Error&) {
    return policy_.emplace();
  }
}

const v1::Limits& Folder::LocalLimits() const {
  if (LocalPolicy()) return LocalPolicy()->limits();
  static const v1::Policy bare = config::ParsePolicy("version: 1", "the default policy");
  return bare.limits();
}

std::string Folder::Workspace(const v1::Sandbox& settings) const {
  std::string workspace = Resolve(Beside(plan_), settings.workspace(), "sandbox.workspace");
  if (!fs::is_directory(workspace)) {
    Fail("plan.yaml: `sandbox.workspace` is {}, a file; name a directory", Printable(workspace));
  }
  return workspace;
}

std::vector<std::string> Folder::KeyPaths() const {
  std::vector<std::string> paths;
  for (const std::string& file : FilesIn("keys", ".key")) {
    paths.push_back(fs::weakly_canonical(file));
  }
  for (char* const* variable = environ; *variable != nullptr; ++variable) {
    const std::string name(NameOf(*variable));
    const std::string path = IsKeyVariable(name) ? PathNamedBy(name) : "";
    if (!path.empty() && std::ranges::count(paths, path) == 0) paths.push_back(path);
  }
  return paths;
}

std::vector<std::string> Folder::TrustedFiles(const v1::Sandbox::Proxy& settings) const {
  std::vector<std::string> files;
  for (const std::string& file : settings.trust()) {
    files.push_back(Resolve(Beside(plan_), file, "sandbox.proxy.trust"));
  }
  return files;
}

Spec Folder::SpecFor(const v1::Sandbox& settings) const {
  Spec spec{.environment = WithoutKeys(AllowedEnvironment(settings)), .hidden = KeyPaths()};
  spec.binds.push_back({Workspace(settings), kWorkspace, true});
  AddMounts(Beside(plan_), settings.mounts(), "sandbox.mounts.source", spec);
  spec.limits = settings.limits();
  return spec;
}

Spec Folder::SpecFor(const v1::Sandbox::Service& service) const {
  Spec spec{.environment = WithoutKeys(AllowedEnvironment(service.environment())),
            .hidden = KeyPaths(),
            .command = {service.command().begin(), service.command().end()},
            .directory = kHome};
  AddMounts(Beside(plan_), service.mounts(), "sandbox.services.mounts.source", spec);
  return spec;
}

std::string Folder::Live() const { return MakeFolder(Path("live"), 0700); }

std::string Folder::SocketPath(const std::string& run_id) const {
  return Live() + "/" + Hex(run_id) + ".sock";
}

std::vector<std::string> Folder::RunsWithSockets() const {
  std::vector<std::string> ids;
  for (const std::string& socket : FilesIn("live", ".sock")) {
    if (const auto id = ParseRunId(fs::path(socket).stem().native())) ids.push_back(*id);
  }
  return ids;
}

std::vector<std::string> Folder::FilesIn(const std::string& name, std::string_view ending) const {
  std::vector<std::string> files;
  if (!fs::exists(Path(name))) return files;
  for (const auto& entry : fs::directory_iterator(Path(name))) {
    if (entry.path().native().ends_with(ending)) files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace evpack::harness
