#pragma once

#include <string>
#include <vector>

#include "harness/observers/credentials/decoys.h"
#include "harness/observers/credentials/tokens.h"
#include "harness/recorder/recorder.h"

namespace evpack::harness {

// The plan's tokens and decoys, and the secrets that it lets through. Its records are the
// recorder's own.
class Credentials : public Observer {
 public:
  explicit Credentials(Recorder& recorder);

  const Tokens& tokens() const { return tokens_; }
  // Call it after every other bind is in `spec`.
  void AddTo(Spec& spec);
  // What the sandbox that was built has, as NAME=value.
  void SetVariables(std::vector<std::string> variables) { variables_ = std::move(variables); }

  void Describe() override;
  std::optional<uint32_t> Confirm() override;
  void End() override { recorder_.AddDropped(decoys_.Finish()); }

 private:
  Recorder& recorder_;
  const Tokens tokens_;
  Decoys decoys_;
  std::vector<std::string> variables_;
};

}  // namespace evpack::harness
