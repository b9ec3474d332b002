#include "importers/squid_mounted.h"

#include <fnmatch.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "importers/squid_log_setup.h"
#include "rules/paths.h"

namespace evpack::importers {
namespace {

// What a container's mounts show of the host. Whatever is the image's is not found.
class MountedFiles final : public squid::Files {
 public:
  explicit MountedFiles(const v1::Filesystem& mounts) : mounts_(mounts) {}

  const v1::Mount* MountOf(const std::string& path) const {
    const v1::Mount* deepest = nullptr;
    for (const v1::Mount& mount : mounts_.mounts()) {
      if (!rules::IsWithin(path, mount.path())) continue;
      if (deepest == nullptr || mount.path().size() >= deepest->path().size()) deepest = &mount;
    }
    return deepest != nullptr && deepest->backing() == v1::Mount::HOST ? deepest : nullptr;
  }

  std::vector<std::string> Find(const std::string& given, bool is_glob) override {
    if (!given.starts_with('/')) return {};
    const std::filesystem::path path = CleanPath("/", given);
    std::set<std::string> paths;
    if (!is_glob) {
      paths.insert(path);
    } else {
      std::error_code error;
      for (const auto& it :
           std::filesystem::directory_iterator(OnHost(path.parent_path()), error)) {
        paths.insert(path.parent_path() / it.path().filename());
      }
      if (error) return {};
      for (const v1::Mount& mount : mounts_.mounts()) paths.insert(mount.path());
      std::erase_if(paths, [&](const std::string& it) {
        return fnmatch(path.c_str(), it.c_str(), FNM_PATHNAME | FNM_PERIOD) != 0;
      });
    }
    std::vector<std::string> found;
    for (const std::string& each : paths) {
      std::error_code error;
      found.push_back(OnHost(each));
      // In the container, a link leads elsewhere than it does here.
      const bool mounted = MountOf(each) != nullptr && MountOf(each)->path() == each;
      if (!std::filesystem::is_regular_file(found.back(), error) ||
          (!mounted && std::filesystem::is_symlink(found.back(), error))) {
        return {};
      }
    }
    return found;
  }

  std::string Read(const std::string& path, size_t limit) override { return ReadFile(path, limit); }

 private:
  std::string OnHost(const std::string& path) const {
    const v1::Mount* mount = MountOf(path);
    return mount == nullptr ? "" : mount->host_path() + path.substr(mount->path().size());
  }

  const v1::Filesystem& mounts_;
};

// The command may be a script, and the image's entry point may pass its words on. So each `-f` is
// taken for Squid's, but for those of a few programs that often come before it.
bool MayNameAnotherConf(const std::vector<std::string>& command, std::string_view usual) {
  std::string text = Join(command, " ");
  if (text.find_first_of("$`") != text.npos) return true;
  std::erase_if(text, [](char it) { return it == '"' || it == '\'' || it == '\\'; });
  std::ranges::replace_if(
      text, [](char it) { return std::string_view("\t\n;&|()").find(it) != std::string::npos; },
      ' ');
  std::vector<std::string_view> words = Split(text, ' ');
  std::erase(words, "");
  std::string_view program;
  for (size_t i = 0; i < words.size(); ++i) {
    if (!words[i].starts_with('-')) program = words[i];
    const size_t at = words[i].find('f');
    if (!words[i].starts_with('-') || words[i].starts_with("--") || at == std::string_view::npos ||
        IsAmong(program, "rm tail test [")) {
      continue;
    }
    std::string_view file = words[i].substr(at + 1);
    if (file.empty() && i + 1 < words.size()) file = words[i + 1];
    if (file != usual) return true;
  }
  return false;
}

}  // namespace

Imported ImportMountedSquid(const Container& container, const std::string& name) {
  const std::string usual = "/etc/squid/squid.conf";
  MountedFiles files(container.fence.filesystem());
  const std::vector<std::string> found = files.Find(usual, false);
  if (found.empty()) return {};
  const v1::Origin& origin = files.MountOf(usual)->origin();
  Imported imported;
  try {
    if (MayNameAnotherConf(container.command, usual)) {
      Fail(
          "its command may give Squid another file; let it have no variable, and no `-f` but `-f "
          "{}`",
          usual);
    }
    squid::Conf conf(found, &files);
    // The engine picks the sandbox's address, which is any but loopback's.
    imported = squid::ImportFor(
        conf, {"0.0.0.0/2", "64.0.0.0/3", "96.0.0.0/4", "112.0.0.0/5", "120.0.0.0/6", "124.0.0.0/7",
               "126.0.0.0/8", "128.0.0.0/1", "2000::/3", "f000::/4"});
    squid::Rename(imported.readings.front(), name);
    imported.warnings.push_back(
        {origin,
         "this container is taken to run a Squid with this file, and nothing else that listens; "
         "`evpack watch` checks that, as root"});
    WholeAccessLog(conf);
  } catch (const Error& error) {
    const char* so = imported.readings.empty() ? "this container is only a relay"
                                               : "no run through this Squid will be proven";
    imported.warnings.push_back({origin, fmt::format("{}: {}", so, error.what())});
  }
  return imported;
}

}  // namespace evpack::importers
