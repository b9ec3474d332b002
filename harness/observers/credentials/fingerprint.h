#pragma once

#include <string>
#include <string_view>

#include "harness/folder/folder.h"
#include "harness/runtimes/bubblewrap/spec.h"

namespace evpack::harness {

// The key of the hash by which its holder can find the runs that held a secret. A run that holds
// none never loads it.
class FingerprintKey {
 public:
  // `folder` must outlive this.
  explicit FingerprintKey(const Folder& folder) : folder_(folder) {}

  // Its file, resolved, which need not exist yet. Empty if it comes from the environment.
  std::string Path() const;
  // Makes the file if it is missing. Throws Error for a bad key. Once is enough.
  void Load();

  // HMAC-SHA-256, or nothing if it is not loaded.
  std::string Of(std::string_view secret) const;
  // Keeps a loaded key from that sandbox.
  void Hide(Spec& spec) const;

 private:
  const Folder& folder_;
  std::string key_;
};

}  // namespace evpack::harness
