#pragma once

#include <vector>

#include "harness/observers/credentials/fingerprint.h"
#include "harness/observers/credentials/open_watcher.h"
#include "harness/observers/credentials/search.h"
#include "harness/recorder/recorder.h"

namespace evpack::harness {

// What a sandbox that someone else built shows of the host.
SandboxView ViewOf(const v1::Fence& fence);
v1::Credential CredentialOf(const FoundCredential& found);

// Records the credential files within the agent's reach, and each time that one is opened. Its
// records are the recorder's own. Add it before the runtime, so that it watches until all is dead.
// Whatever else the recorder reads in a mount, it must read before this part's Begin or after its
// TearDown.
class CredentialFiles : public Observer {
 public:
  explicit CredentialFiles(Recorder& recorder);

  FingerprintKey& key() { return key_; }

  // For a sandbox that is yet to be built. Search throws Error for a bad key.
  void Add(WatchedFile file) { files_.push_back(std::move(file)); }
  void Search(const SandboxView& sandbox);
  // Empty if there is nothing to watch so far.
  Reading ForTracer();
  // For one that someone else builds: it searches the mounts of each fence, as read just before the
  // start. With no tracer, every open is a touch.
  void SearchFences() { from_fences_ = true; }

  void Amend(std::vector<v1::FenceReading>& readings) override;
  void Describe() override;
  void Begin() override { watcher_.Watch(std::move(files_)); }
  int changes() const override { return watcher_.waiting(); }
  void Follow() override;
  std::optional<uint32_t> Confirm() override;
  void TearDown(v1::Teardown& teardown) override;
  void End() override { recorder_.AddDropped(watcher_.Finish()); }

 private:
  bool FencesShow(const std::string& path) const;

  Recorder& recorder_;
  FingerprintKey key_;
  CredentialSearch search_;
  bool from_fences_ = false;
  std::vector<SandboxView> fenced_;
  std::vector<WatchedFile> files_;
  OpenWatcher watcher_;
};

}  // namespace evpack::harness
