#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "evpack/v1/sandbox.pb.h"
#include "harness/observers/credentials/open_watcher.h"
#include "harness/runtimes/bubblewrap/spec.h"

namespace evpack::harness {

// What a decoy at that path holds.
std::string DecoyContent(std::string_view path);

// Worthless credential files, each mounted read-only over its path.
class Decoys {
 public:
  // `settings` must outlive this. They come from the plan's reader, which checks the paths. Throws
  // Error.
  explicit Decoys(const v1::Sandbox& settings);
  Decoys(const Decoys&) = delete;
  Decoys& operator=(const Decoys&) = delete;
  ~Decoys() { Unlink(); }

  // Makes the files, and adds their mounts after every other in `spec`. Throws Error.
  std::vector<WatchedFile> AddTo(Spec& spec);
  // Once they are mounted and watched. Only the sandbox then has a name for them, so nothing on the
  // host reads one by chance.
  void Unlink();

 private:
  const v1::Sandbox& settings_;
  std::string folder_;
};

}  // namespace evpack::harness
