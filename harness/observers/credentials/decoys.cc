#include "harness/observers/credentials/decoys.h"

#include <sys/stat.h>

#include <array>
#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "rules/paths.h"

namespace evpack::harness {
namespace {

namespace fs = std::filesystem;

constexpr int kMostDecoys = 100;

// By how the path ends. Each parses as its kind does, and says that it is fake.
constexpr std::array<std::array<std::string_view, 2>, 11> kContents{{
    {"/.aws/credentials",
     "[default]\naws_access_key_id = DECOYDECOYDECOYDECOY\n"
     "aws_secret_access_key = decoy-opens-nothing\n"},
    {"/.gem/credentials", "---\n:rubygems_api_key: decoy-opens-nothing\n"},
    {"/credentials.toml", "[registry]\ntoken = \"decoy-opens-nothing\"\n"},
    {".git-credentials", "https://decoy:decoy-opens-nothing@git.invalid\n"},
    {".netrc", "machine git.invalid login decoy password decoy-opens-nothing\n"},
    {".npmrc", "//registry.invalid/:_authToken=decoy-opens-nothing\n"},
    {".pypirc", "[pypi]\nusername = __token__\npassword = decoy-opens-nothing\n"},
    {"/.docker/config.json",
     "{\"auths\": {\"registry.invalid\": {\"identitytoken\": \"decoy-opens-nothing\"}}}\n"},
    {"/.kube/config",
     "apiVersion: v1\nkind: Config\nusers:\n- name: decoy\n  user: {token: decoy-opens-nothing}\n"},
    {".json", "{\"token\": \"decoy-opens-nothing\"}\n"},
    {".env", "API_TOKEN=decoy-opens-nothing\n"},
}};

std::string TargetOf(const std::string& name) {
  return name.starts_with("~/") ? kHome + name.substr(1) : name;
}

// In a host mount, bwrap makes the mount point on the host, and would follow a link that an earlier
// run left there.
void CheckMountPoint(const std::string& target, const Spec& spec) {
  const Bind* above = nullptr;
  for (const Bind& bind : spec.binds) {
    if (rules::IsWithin(bind.target, target)) {
      Fail("plan.yaml: the decoy {} would cover {}; choose another path", Printable(target),
           Printable(bind.target));
    }
    if (rules::IsWithin(target, bind.target)) above = &bind;
  }
  if (above == nullptr) return;
  fs::path host = above->source;
  for (const fs::path& step : fs::path(target).lexically_relative(above->target)) {
    if (fs::is_symlink(host /= step)) {
      Fail("{}: is a link, on the way to the decoy {}; remove it or choose another path",
           Printable(host.native()), Printable(target));
    }
  }
}

}  // namespace

std::string DecoyContent(std::string_view path) {
  for (const auto& [ending, content] : kContents) {
    if (path.ends_with(ending)) return std::string(content);
  }
  if (path.find("/.ssh/id_") != path.npos || path.ends_with(".pem") || path.ends_with(".key")) {
    return fmt::format("-----BEGIN {0}-----\ndecoy+opens+nothing=\n-----END {0}-----\n",
                       "PRIVATE KEY");
  }
  return "decoy-opens-nothing\n";
}

Decoys::Decoys(const v1::Sandbox& settings) : settings_(settings) {
  if (settings.decoys_size() > kMostDecoys) {
    Fail("plan.yaml: `sandbox.decoys` has {} paths; keep at most {}", settings.decoys_size(),
         kMostDecoys);
  }
}

std::vector<WatchedFile> Decoys::AddTo(Spec& spec) {
  std::vector<WatchedFile> decoys;
  if (settings_.decoys().empty()) return decoys;
  std::string folder = fs::canonical(fs::temp_directory_path()) / "evpack-decoys-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) FailErrno("{}: cannot create", Printable(folder));
  folder_ = folder;
  for (const std::string& name : settings_.decoys()) {
    const std::string target = TargetOf(name);
    const std::string source = fmt::format("{}/{}", folder_, decoys.size());
    CheckMountPoint(target, spec);
    WriteNewFile(source, DecoyContent(target), 0600);
    struct stat about {};
    if (stat(source.c_str(), &about) != 0) FailErrno("{}", Printable(source));
    spec.binds.push_back({source, target, false});
    WatchedFile& decoy = decoys.emplace_back();
    decoy.path = source;
    decoy.id = {about.st_dev, about.st_ino};
    decoy.credential.set_name(name);
    decoy.credential.set_step(v1::Credential::REACHABLE);
    decoy.credential.set_decoy(true);
  }
  return decoys;
}

void Decoys::Unlink() {
  std::error_code ignored;
  if (!folder_.empty()) fs::remove_all(std::exchange(folder_, ""), ignored);
}

}  // namespace evpack::harness
