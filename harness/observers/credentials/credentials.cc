#include "harness/observers/credentials/credentials.h"

namespace evpack::harness {

Credentials::Credentials(Recorder& recorder)
    : recorder_(recorder),
      tokens_(recorder.folder(), recorder.settings(), recorder.id()),
      decoys_(recorder.settings(),
              [&recorder](v1::Record& record) { recorder.Report(recorder.own(), record); }) {}

void Credentials::AddTo(Spec& spec) {
  tokens_.GiveToAgent(spec);
  decoys_.AddTo(spec);
}

void Credentials::Describe() {
  for (const v1::Credential& credential : tokens_.Held(variables_)) recorder_.Append(credential);
  for (const v1::Credential& credential : decoys_.Watch()) recorder_.Append(credential);
}

std::optional<uint32_t> Credentials::Confirm() {
  decoys_.Finish();
  return 0;
}

}  // namespace evpack::harness
