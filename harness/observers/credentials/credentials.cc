#include "harness/observers/credentials/credentials.h"

namespace evpack::harness {
namespace {

// The last binds are decoys, which cover a path and show nothing of the host's.
std::vector<Bind> WithoutDecoys(std::vector<Bind> binds, size_t decoys) {
  for (size_t i = binds.size() - decoys; i < binds.size(); ++i) binds[i].source.clear();
  return binds;
}

}  // namespace

Credentials::Credentials(Recorder& recorder)
    : recorder_(recorder),
      files_(recorder.Add<CredentialFiles>()),
      tokens_(recorder.folder(), recorder.settings(), recorder.id(), files_.key()),
      decoys_(recorder.settings()) {}

void Credentials::AddTo(Spec& spec) {
  const std::vector<WatchedFile> decoys = decoys_.AddTo(spec);
  for (const WatchedFile& decoy : decoys) files_.Add(decoy);
  files_.Search({.mounts = WithoutDecoys(spec.binds, decoys.size())});
  spec.reading = files_.ForTracer();
  for (const v1::Sandbox::Service& service : recorder_.settings().services()) {
    if (!service.runs_agent_code()) continue;
    files_.Search({.mounts = recorder_.folder().SpecFor(service).binds});
  }
  // Last, since it hides the key that a search may have loaded.
  tokens_.GiveToAgent(spec);
}

void Credentials::Describe() {
  for (const v1::Credential& credential : tokens_.Held(variables_)) recorder_.Append(credential);
}

}  // namespace evpack::harness
