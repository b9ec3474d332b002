#pragma once

#include <string>
#include <string_view>

namespace evpack::format {

// Where a signing key is kept, as users name it: a path, `env:NAME` or `ssh-agent[:PUBLIC]`.
struct KeyReference {
  enum class Kind { kFile, kSecretText, kAgent };

  // Follows variables, each of which holds a secret key or another reference. A file must exist.
  // Throws Error, which never repeats what a variable holds. The result points into `text` or the
  // environment, so that no secret is copied.
  static KeyReference Resolve(std::string_view text);

  // The file that holds the key or the agent's socket, if there is one; otherwise empty.
  std::string Path() const;

  Kind kind = Kind::kFile;
  // The path, the secret, or PUBLIC, which may be empty.
  std::string_view value;
  // The last variable followed, as "$NAME: " to lead a message; otherwise empty.
  std::string origin;
};

// Expands a leading `~/`, which shells leave alone after `ssh-agent:` and CI systems always do.
std::string ExpandHome(std::string_view path);

}  // namespace evpack::format
