#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "harness/observers/credentials/reader.h"
#include "harness/runtimes/bubblewrap/spec.h"

namespace evpack::harness {

// For the blind spots of a source that searches.
inline constexpr const char* kUnseenCredentialFiles =
    "secrets in mounted files that have no well-known name, pass for examples, or come after the "
    "start";

struct SandboxView {
  // In the order in which they are mounted. One with no source only covers what lies below it.
  std::vector<Bind> mounts;
  // If so, what is closed to us is closed to the agent.
  bool has_our_rights = true;
};

struct FoundCredential {
  // In the sandbox. What is left of a mount that could not be searched in full is its path and
  // `/**`.
  std::string path;
  std::string host_path;
  // Only for a file.
  std::optional<FileId> id;
  std::string fingerprint;
  // Why it counts although it was not read, or nothing.
  std::string trouble;
};

// Finds the well-known files that hold a secret. It lists folders, and opens only files of such a
// name. docs/credentials.md says what counts.
class CredentialSearch {
 public:
  static constexpr size_t kMostFiles = 1000;
  using Fingerprinter = std::function<std::string(std::string_view bytes)>;

  // Over all calls a file is found once, under the first of its names that counts.
  std::vector<FoundCredential> In(const SandboxView& sandbox, const Fingerprinter& fingerprint);

 private:
  class Walk;

  secrets::Reader reader_;
  std::set<FileId> found_;
};

}  // namespace evpack::harness
