#pragma once

#include <string>
#include <vector>

#include "harness/observers/credentials/credential_files.h"
#include "harness/observers/credentials/decoys.h"
#include "harness/observers/credentials/tokens.h"
#include "harness/recorder/recorder.h"

namespace evpack::harness {

// The secrets in a sandbox that the plan describes: its tokens and decoys, and those that its
// variables and mounts let through. Its records are the recorder's own.
class Credentials : public Part {
 public:
  // It adds a CredentialFiles to the recorder.
  explicit Credentials(Recorder& recorder);

  const Tokens& tokens() const { return tokens_; }
  // Call it after every other bind is in `spec`.
  void AddTo(Spec& spec);
  // What the sandbox that was built has, as NAME=value.
  void SetVariables(std::vector<std::string> variables) { variables_ = std::move(variables); }

  void Describe() override;
  void Begin() override { decoys_.Unlink(); }

 private:
  Recorder& recorder_;
  CredentialFiles& files_;
  const Tokens tokens_;
  Decoys decoys_;
  std::vector<std::string> variables_;
};

}  // namespace evpack::harness
