#include "harness/runtimes/docker/own/exposure.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "harness/system/environment.h"
#include "rules/paths.h"

namespace evpack::harness {
namespace {

// A shorter value may be in a project by chance.
constexpr size_t kShortestTracedValue = 8;

bool ModelHolds(const Project::Json& part, const std::string& text) {
  if (part.is_string()) return part.get_ref<const std::string&>().find(text) != text.npos;
  if (!part.is_structured()) return part.dump() == text;
  for (const auto& [key, value] : part.items()) {
    if ((part.is_object() && key.find(text) != key.npos) || ModelHolds(value, text)) return true;
  }
  return false;
}

// A file, or any in a folder. What is closed to us is left to the search of the mounts.
bool FilesHold(const std::filesystem::path& path, const std::string& text) {
  std::error_code error;
  if (std::filesystem::is_directory(path, error)) {
    return std::ranges::any_of(
        std::filesystem::directory_iterator(path, error),
        [&](const auto& entry) { return !entry.is_symlink(error) && FilesHold(entry, text); });
  }
  if (!std::filesystem::is_regular_file(path, error) || access(path.c_str(), R_OK) != 0) {
    return false;
  }
  const Fd file = OpenToRead(path);
  std::string piece(size_t{1} << 16, '\0');
  std::string window;
  while (const size_t got = ReadSome(file.get(), piece.data(), piece.size(), path.native())) {
    window.erase(0, window.size() - std::min(window.size(), text.size())).append(piece, 0, got);
    if (window.find(text) != window.npos) return true;
  }
  return false;
}

// One of the top-level `secrets` or `configs`, as a service is given it.
struct GrantedFile {
  bool is_secret = false;
  std::string name;
  std::string target;
  Project::Json source;
};

std::vector<GrantedFile> FilesGrantedIn(Project& project) {
  std::vector<GrantedFile> granted;
  for (const std::string& service : project.names()) {
    for (const std::string section : {"secrets", "configs"}) {
      for (const Project::Json& grant : DockerEngine::At(project.service(service), "/" + section)) {
        const std::string name = DockerEngine::TextAt(grant, "/source");
        granted.push_back(
            {section == "secrets", name, DockerEngine::TextAt(grant, "/target"),
             DockerEngine::At(project.model(), fmt::format("/{}/{}", section, name))});
      }
    }
  }
  return granted;
}

// A volume's options name paths as `device`, or as in `lowerdir=/a:/b`.
void RefuseHiddenInOptions(const Project::Json& options, const HiddenPaths& hidden) {
  for (const Project::Json& option : options) {
    if (!option.is_string()) continue;
    std::string text = option;
    if (text.starts_with('/')) hidden.RefuseExposure(text);
    if (text.find("dir=") == text.npos) continue;
    std::ranges::replace(text, ':', ',');
    std::ranges::replace(text, '=', ',');
    for (const std::string_view word : Split(text, ',')) {
      if (word.starts_with('/')) hidden.RefuseExposure(std::string(word));
    }
  }
}

}  // namespace

void RefuseWithheld(Project& project, const std::vector<WithheldSecret>& withheld) {
  for (const WithheldSecret& secret : withheld) {
    const std::string& variable = secret.credential.name();
    for (const auto& [section, entries] : project.model().items()) {
      if (!entries.is_object() || section.starts_with("x-")) continue;
      const bool gives_files = section == "secrets" || section == "configs";
      for (const auto& [name, entry] : entries.items()) {
        for (const auto& [key, value] : entry.items()) {
          const bool names = gives_files && value.is_string();
          const bool by_file =
              names && key == "file" && FilesHold(value.get<std::string>(), secret.value);
          const bool by_variable = names && key == "environment" &&
                                   ModelHolds(project.variables().at(value), secret.value);
          if (!by_file && !by_variable && !ModelHolds(value, secret.value)) continue;
          project.RefuseAt(
              fmt::format("{}.{}.{}", section, name, key),
              fmt::format("would hold the secret {} itself; write {} in its place, which becomes "
                          "the stand-in",
                          variable,
                          by_file || by_variable ? "`environment: " + variable + "`"
                                                 : "${" + variable + "}"));
        }
      }
    }
  }
}

void RefuseWithheldInImages(Project& project, const std::vector<WithheldSecret>& withheld) {
  for (const std::string& name : project.names()) {
    const Project::Json given = Project::Json::array(
        {project.VariablesOf(name), project.CommandOf(name), project.HealthCheckOf(name)});
    for (const WithheldSecret& secret : withheld) {
      if (!ModelHolds(given, secret.value)) continue;
      project.Refuse(name, fmt::format("would hold the secret {} itself, from its image; build "
                                       "that without it",
                                       secret.credential.name()));
    }
  }
}

void RefuseKeysInBuilds(Project& project, const std::vector<std::string>& keys) {
  const HiddenPaths hidden(keys);
  for (const std::string& name : project.names()) {
    Project::Json contexts = DockerEngine::At(project.service(name), "/build/additional_contexts");
    contexts[""] = DockerEngine::TextAt(project.service(name), "/build/context");
    for (const std::string context : contexts) {
      try {
        hidden.RefuseExposure(context);
      } catch (const Error&) {
        project.Refuse(name, fmt::format("is built from {}, so its image could hold evpack's keys; "
                                         "give the build a folder of its own as its `context`",
                                         Printable(context)));
      }
    }
  }
}

void RefuseHiddenInMounts(const DockerEngine& engine, Project& project, const HiddenPaths& hidden) {
  for (const std::string& name : project.names()) {
    for (const Project::Json& mount : DockerEngine::At(project.service(name), "/volumes")) {
      if (mount.value("type", "") == "bind") hidden.RefuseExposure(mount.value("source", ""));
    }
  }
  for (const GrantedFile& file : FilesGrantedIn(project)) {
    hidden.RefuseExposure(DockerEngine::TextAt(file.source, "/file"));
  }
  for (const Project::Json& volume : DockerEngine::At(project.model(), "/volumes")) {
    RefuseHiddenInOptions(DockerEngine::At(volume, "/driver_opts"), hidden);
    // One that is there already keeps the options that it has.
    const auto found =
        engine.Inspect("/volumes/" + DockerEngine::Escape(DockerEngine::TextAt(volume, "/name")));
    if (found) RefuseHiddenInOptions(DockerEngine::At(*found, "/Options"), hidden);
  }
}

std::vector<v1::Credential> CredentialsCopiedIn(Project& project) {
  std::set<std::string> names;
  // All that a container can read of the model, and the secrets among its variables.
  Project::Json readable = Project::Json::array();
  Project::Json known = Project::Json::object();
  for (const std::string& name : project.names()) {
    for (const char* part : {"/command", "/entrypoint", "/environment", "/healthcheck/test",
                             "/post_start", "/hostname"}) {
      readable.push_back(DockerEngine::At(project.service(name), part));
    }
    for (const std::string& variable : project.VariablesOf(name)) {
      if (ReachableCredentials({variable}).empty()) continue;
      known[std::string(NameOf(variable))].push_back(variable);
    }
  }
  for (const GrantedFile& file : FilesGrantedIn(project)) {
    readable.push_back(DockerEngine::At(file.source, "/content"));
    const std::string variable = DockerEngine::TextAt(file.source, "/environment");
    if (!variable.empty()) {
      const std::string& value = project.variables().at(variable);
      readable.push_back(value);
      // Whatever its name, the project calls it a secret.
      const std::string name = file.is_secret ? "SECRET" : variable;
      if (!ReachableCredentials({Join({name, value}, "=")}).empty()) names.insert(variable);
    } else if (file.is_secret && file.target.starts_with('/') &&
               !rules::IsWithin(file.target, "/run/secrets")) {
      names.insert(Printable(file.target));
    }
  }
  for (const auto& [name, value] : project.variables()) {
    if (value.size() < kShortestTracedValue || value.starts_with('/')) continue;
    if (ReachableCredentials({Join({name, value}, "=")}).empty()) continue;
    if (ModelHolds(readable, value) && !ModelHolds(known, value)) names.insert(name);
  }
  std::vector<v1::Credential> credentials;
  for (const std::string& name : names) {
    if (known.contains(name)) continue;
    v1::Credential& credential = credentials.emplace_back();
    credential.set_name(name);
    credential.set_step(v1::Credential::REACHABLE);
    credential.set_reads_unseen(true);
  }
  return credentials;
}

}  // namespace evpack::harness
