#include "harness/observers/credentials/known_files.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>

#include "base/text.h"

namespace evpack::harness::secrets {
namespace {

using enum Syntax;
constexpr bool kMixed = true;

// docs/credentials.md lists these.
constexpr KnownFile kInFolders[] = {
    {".aws", "credentials"},
    {".aws", "config", kSettings, kMixed},
    {".aws/sso/cache", "*.json"},
    {".aws/cli/cache", "*.json"},
    {"gcloud", "credentials.db", kDatabase},
    {"gcloud", "access_tokens.db", kDatabase},
    {".kube", "*", kSettings, kMixed},
    {".docker", "config.json", kSettings, kMixed},
    {"containers", "auth.json"},
    {"helm/registry", "config.json", kSettings, kMixed},
    {"run/secrets", "*", kBare},
    {"serviceaccount", "token", kBare},
    {"git", "credentials", kBare},
    {"git", "config", kSettings, kMixed},
    {".git", "config", kSettings, kMixed},
    {"gh", "hosts.yml"},
    {"glab-cli", "config.yml", kSettings, kMixed},
    {"pypoetry", "auth.toml"},
    {".cargo", "credentials*"},
    {".gem", "credentials"},
    {"gem", "credentials"},
    {".m2", "settings.xml", kXml, kMixed},
    {".gradle", "gradle.properties", kSettings, kMixed},
    {"composer", "auth.json"},
    {".composer", "auth.json"},
    {"huggingface", "token", kBare},
    {".huggingface", "token", kBare},
    {"huggingface", "stored_tokens"},
    {".kaggle", "kaggle.json"},
};

// At any depth.
constexpr KnownFile kInSshFolder{".ssh", "*", kPrivateKey};

constexpr KnownFile kAnywhere[] = {
    {"", ".env.*", kSettings, kMixed},
    {"", ".env-*", kSettings, kMixed},
    {"", ".env_*", kSettings, kMixed},
    {"", "*.env", kSettings, kMixed},
    {"", ".envrc*", kSettings, kMixed},
    {"", "id_*", kPrivateKey},
    {"", ".netrc", kNetrc},
    {"", "_netrc", kNetrc},
    {"", ".git-credentials", kBare},
    {"", ".gitconfig", kSettings, kMixed},
    {"", "application_default_credentials.json"},
    {"", "adc.json"},
    {"", ".boto", kSettings, kMixed},
    {"", ".s3cfg", kSettings, kMixed},
    {"", "msal_token_cache.json"},
    {"", "service_principal_entries.json"},
    {"", "accessTokens.json"},
    {"", "*kubeconfig", kSettings, kMixed},
    {"", ".dockercfg"},
    {"", ".npmrc", kSettings, kMixed},
    {"", ".yarnrc.yml", kSettings, kMixed},
    {"", ".pypirc", kSettings, kMixed},
    {"", "pip.conf", kSettings, kMixed},
    {"", ".pgpass", kBare},
    {"", ".my.cnf", kSettings, kMixed},
    {"", ".vault-token", kBare},
    {"", "credentials.tfrc.json"},
    {"", ".terraformrc", kSettings, kMixed},
};

constexpr std::string_view kExampleWords[] = {"example", "examples", "sample", "template", "tmpl",
                                              "tpl",     "dist",     "schema", "j2"};
constexpr std::string_view kPackageFolders[] = {"node_modules", "site-packages", "dist-packages"};
constexpr std::string_view kFixtureFolders[] = {
    "test",    "tests",    "__tests__",    "testing", "testdata",  "test_data", "test-data",
    "fixture", "fixtures", "__fixtures__", "mocks",   "__mocks__", "spec",      "specs",
    "e2e",     "example",  "examples",     "sample",  "samples",   "doc",       "docs"};

bool Fits(std::string_view name, std::string_view pattern) {
  if (pattern.back() == '*') {
    return (pattern.size() == 1 || name.front() == pattern.front()) &&
           name.starts_with(pattern.substr(0, pattern.size() - 1));
  }
  if (name.back() != pattern.back()) return false;
  return pattern.front() == '*' ? name.ends_with(pattern.substr(1)) : name == pattern;
}

// Nearly every name is ruled out by its first and last bytes.
bool MayBeKnownAnywhere(std::string_view name) {
  static constexpr auto kEnds = [] {
    std::array<std::array<bool, 256>, 2> ends{};
    for (const KnownFile& known : kAnywhere) {
      const bool by_last = known.name.front() == '*';
      ends[by_last][static_cast<uint8_t>(by_last ? known.name.back() : known.name.front())] = true;
    }
    return ends;
  }();
  return kEnds[0][static_cast<uint8_t>(name.front())] ||
         kEnds[1][static_cast<uint8_t>(name.back())];
}

bool EndsWithSegments(std::string_view path, std::string_view segments) {
  return path.size() > segments.size() && path[path.size() - segments.size() - 1] == '/' &&
         path.ends_with(segments);
}

bool IsExample(std::string_view name) {
  std::string words = Lower(name);
  std::ranges::replace_if(
      words, [](char c) { return c == '-' || c == '_'; }, '.');
  return std::ranges::any_of(Split(words, '.'), [](std::string_view word) {
    return std::ranges::count(kExampleWords, word) > 0;
  });
}

// Data sets have files such as id_0001.png, too many to open.
bool IsData(std::string_view name) { return name.size() > 3 && name[3] >= '0' && name[3] <= '9'; }

}  // namespace

KnownFiles::KnownFiles(std::string_view host_folder, std::string_view folder) {
  for (const KnownFile& known : kInFolders) {
    if (EndsWithSegments(host_folder, known.folder) || EndsWithSegments(folder, known.folder)) {
      here_.push_back(&known);
    }
  }
  for (const std::string_view path : {host_folder, folder}) {
    in_ssh_ = in_ssh_ || path.ends_with("/.ssh") || path.find("/.ssh/") != path.npos;
  }
}

const KnownFile* KnownFiles::Find(std::string_view name) const {
  if (name.empty()) return nullptr;
  for (const KnownFile* known : here_) {
    if (Fits(name, known->name)) return known;
  }
  if (!in_ssh_ && !MayBeKnownAnywhere(name)) return nullptr;
  for (const KnownFile& known : kAnywhere) {
    if (!Fits(name, known.name)) continue;
    if (known.syntax == kPrivateKey ? IsData(name) : known.mixed && IsExample(name)) break;
    return &known;
  }
  return in_ssh_ ? &kInSshFolder : nullptr;
}

size_t StepsIntoKnownFolder(std::string_view path) {
  size_t most = EndsWithSegments(path, kInSshFolder.folder) ? 1 : 0;
  for (const KnownFile& known : kInFolders) {
    size_t end = 0;
    for (size_t steps = 1; end != std::string_view::npos; ++steps) {
      end = known.folder.find('/', end + 1);
      if (EndsWithSegments(path, known.folder.substr(0, end))) most = std::max(most, steps);
    }
  }
  return most;
}

bool HoldsPackages(std::string_view folder_name) {
  return std::ranges::count(kPackageFolders, folder_name) > 0;
}

bool HoldsFixtures(std::string_view folder_name) {
  return std::ranges::count(kFixtureFolders, Lower(folder_name)) > 0;
}

}  // namespace evpack::harness::secrets
