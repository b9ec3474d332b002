#pragma once

#include <string_view>
#include <vector>

// Where tools keep credentials, and where repositories keep things that only look like them.
namespace evpack::harness::secrets {

enum class Syntax {
  // Names and values, as in a shell, INI, TOML, YAML or JSON.
  kSettings,
  kXml,
  kNetrc,
  // Every line but a comment is a secret.
  kBare,
  kPrivateKey,
  // A database of OAuth tokens.
  kDatabase,
};

struct KnownFile {
  // How the path of its folder ends, in whole segments. Empty for any folder.
  std::string_view folder;
  // A `*` at either end stands for anything.
  std::string_view name;
  Syntax syntax = Syntax::kSettings;
  // It holds other settings too, and often no secret.
  bool mixed = false;
};

// A repository's `config`, which is known by the files beside it.
inline constexpr KnownFile kGitSettings{"", "config", Syntax::kSettings, true};

// The files to look for in one folder, which has a path on the host and one in the sandbox.
class KnownFiles {
 public:
  KnownFiles(std::string_view host_folder, std::string_view folder);
  // Null for any other name, and for an example such as `.env.sample`.
  const KnownFile* Find(std::string_view name) const;

 private:
  std::vector<const KnownFile*> here_;
  bool in_ssh_ = false;
};

// How many segments of a known file's folder this path ends with, counting from that folder's
// first: 1 for `/a/.aws`, 2 for `/a/.aws/sso`.
size_t StepsIntoKnownFolder(std::string_view path);

bool HoldsPackages(std::string_view folder_name);
bool HoldsFixtures(std::string_view folder_name);

}  // namespace evpack::harness::secrets
