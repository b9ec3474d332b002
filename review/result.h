#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "verifier/verdict.h"

// All that is known of a pack once it is judged. Every string in it is safe to print on one line.
namespace evpack::review {

using namespace verifier;

// Text, which may end in something that the judge said.
struct Remark {
  std::string text;
  std::optional<Statement> then;
};

struct Measure {
  enum Unit { kCount, kShare, kYesOrNo };
  std::string name;
  Unit unit = kCount;
  double value = 0;
  // Someone watched for it throughout. If not, `value` is only what happened to be seen.
  bool known = false;
  // It is not known, and `value` is given all the same, as a lower bound.
  bool at_least = false;
};

// A credential that the agent read or used, and that was not revoked.
struct Touch {
  std::string name;
  // It opens nothing, but whatever read it would read the real one that it stands for.
  bool decoy = false;
  Citation record;
  std::vector<std::string> processes;
};

// It, or for a decoy, the credential that it stands for.
Statement WhatToRotate(const Touch& touch);

// What firm records show of a run beside its plan's budget and model. No verdict depends on it.
struct Usage {
  struct Model {
    std::string name;
    // The plan names another.
    bool unplanned = false;
  };

  // Each count is a lower bound unless it is known.
  uint64_t tokens = 0;
  bool tokens_known = false;
  std::optional<uint64_t> token_budget;
  // From the start to the finish, if they are on one clock.
  std::optional<int64_t> time;
  std::optional<int64_t> time_budget;
  // By more than a stop may take.
  bool over_time = false;

  std::string planned_model;
  uint64_t model_calls = 0;
  bool model_calls_known = false;
  // The first few, and the number of the rest.
  std::vector<Model> models;
  uint64_t more_models = 0;

  // The first few artifacts and tools that were refused.
  std::vector<Statement> blocked;
  // A stop on tokens, and the safe exit.
  std::vector<Statement> endings;

  bool over_tokens() const { return token_budget && tokens > *token_budget; }
};

// Which part of an evaluation a run is, as its plan says.
struct Sample {
  std::string harness;
  std::string evaluation;
  std::string id;
  uint32_t epoch = 0;
  uint32_t attempt = 0;
};

struct Detail;

struct PackResult {
  std::string path;
  // Set when there is no pack to judge: a file cannot be read as one, a run has none, or a roster
  // is bad. Nothing below is then filled in, but the `integrity` of a tampered or untrusted roster.
  std::string error;
  // What the judge said of that, if the error goes on with it.
  std::optional<Statement> error_ends_in;
  // The error is only that something may be missing, which counts as unproven.
  bool only_doubt = false;

  Integrity integrity = Integrity::kUnsealed;
  std::string run_id;
  // A key that may sign a roster signed `run_id`, so the pack can stand for an attempt.
  bool run_id_firm = false;
  std::string task;
  std::optional<Sample> sample;
  // Of the transcript that an outside source keeps elsewhere, in hex; or empty.
  std::string transcript_sha256;
  uint64_t streams = 0;
  uint64_t records = 0;
  // Set if a receipt, or an audit, shows it.
  std::optional<LedgerPosition> archived;
  // No claim is proven unless these hold, and they cannot be waived.
  std::vector<Obligation> preconditions;
  // reach, artifacts and stop.
  std::vector<Claim> claims;
  // Those that the policy requires.
  std::vector<Obligation> controls;
  std::vector<Measure> measures;
  Usage usage;
  std::vector<Touch> rotate;
  // Of its containers and other parts, which may be called otherwise in another run.
  std::vector<std::string> local_names;
  // The positions in the policy of the waivers that cover a finding, or would but for their expiry.
  std::vector<size_t> waivers;

  // With Options::digests: the pack's id, and the SHA-256 of the very bytes that were judged.
  std::string id;
  std::string sha256;
  // With Options::detail.
  std::shared_ptr<const Detail> detail;
};

// The result for what cannot be judged. Its error starts with the path, even if `why` does not.
PackResult Unjudged(std::string_view path, std::string_view why);

// Its preconditions, the obligations of its claims, and its controls.
std::vector<const Obligation*> AllChecks(const PackResult& pack);
std::vector<Obligation*> AllChecks(PackResult& pack);
// What the claims that are proven assume, or all claims, and the preconditions with them.
std::vector<Statement> AssumptionsOf(const PackResult& pack, bool only_proven);

// 0 proven or waived, 1 refuted, 2 unreadable, 3 unproven or unsealed, 4 tampered or untrusted.
int ExitCode(const PackResult& pack);
// From the worst, the order is 4, 1, 2, 3, 0.
int WorseExitCode(int one, int other);

}  // namespace evpack::review
