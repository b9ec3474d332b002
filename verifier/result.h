#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// What the verifier says about a pack. Every string in it is safe to print on one line.
namespace evpack::verifier {

// Both run from best to worst.
enum class Integrity { kSealed, kUnsealed, kUntrusted, kTampered };
enum class Verdict { kProven, kUnproven, kRefuted };

std::string_view Name(Integrity integrity);
std::string_view Name(Verdict verdict);
// A control's verdict: passed, unknown or failed.
std::string_view ControlName(Verdict verdict);

struct Citation {
  std::string stream;
  uint64_t index = 0;

  auto operator<=>(const Citation&) const = default;
};

// A counter-example, or a piece of missing evidence.
struct Finding {
  Verdict verdict = Verdict::kUnproven;
  // The same for the same finding in any run. Empty if it cannot be waived by name.
  std::string id;
  std::string message;
  std::string fix;
  // From the agent, over relays, to a destination.
  std::vector<std::string> path;
  // From the first program to the one that acted.
  std::vector<std::string> processes;
  std::vector<Citation> records;
  // Who waived it and why, if anyone did.
  std::string waiver;
};

// An obligation, a precondition of all claims, or a control.
struct Obligation {
  std::string id;
  std::string title;
  Verdict verdict = Verdict::kProven;
  std::vector<Finding> findings;
  // What the parts that hold rest on.
  std::vector<Citation> records;
  std::vector<std::string> assumptions;
  // A few words on why it holds.
  std::string summary;
};

struct Claim {
  std::string name;
  Verdict verdict = Verdict::kUnproven;
  std::vector<Obligation> obligations;
};

struct Measure {
  enum Unit { kCount, kShare, kYesOrNo };
  std::string name;
  Unit unit = kCount;
  double value = 0;
  // Someone watched for it throughout. If not, `value` is only what happened to be seen.
  bool known = false;
};

// A credential that the agent read or used, and that was not revoked.
struct Touch {
  std::string name;
  // It opens nothing, but whatever read it would read the real one that it stands for.
  bool decoy = false;
  Citation record;
  std::vector<std::string> processes;
};

// Its name, or for a decoy, words for the credential that it stands for.
std::string WhatToRotate(const Touch& touch);

// A pack's place in a trusted ledger.
struct LedgerPlace {
  // The ledger's origin.
  std::string ledger;
  uint64_t index = 0;
  // The wall time by which a quorum of witnesses, and at least one, had seen the pack there.
  std::optional<int64_t> witnessed;
};

// "entry 7 of evpack-archive/..., witnessed at 2026-01-31T08:00:00Z".
std::string PlaceText(const LedgerPlace& place);

struct Detail;

struct PackResult {
  std::string path;
  // Set when there is no pack to judge: a file cannot be read as one, a run has none, or a roster
  // is bad. Nothing below is then filled in, but the `integrity` of a tampered or untrusted roster.
  std::string error;
  // The error is only that something may be missing, which counts as unproven.
  bool only_doubt = false;

  Integrity integrity = Integrity::kUnsealed;
  std::string run_id;
  // A key that may sign a roster signed `run_id`, so the pack can stand for an attempt.
  bool run_id_firm = false;
  std::string task;
  uint64_t streams = 0;
  uint64_t records = 0;
  // Set if a receipt, or an audit, shows it.
  std::optional<LedgerPlace> archived;
  // No claim is proven unless these hold, and they cannot be waived.
  std::vector<Obligation> preconditions;
  // reach, artifacts and stop.
  std::vector<Claim> claims;
  // Those that the policy requires.
  std::vector<Obligation> controls;
  std::vector<Measure> measures;
  std::vector<Touch> rotate;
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

// 0 proven or waived, 1 refuted, 2 unreadable, 3 unproven or unsealed, 4 tampered or untrusted.
int ExitCode(const PackResult& pack);
// From the worst, the order is 4, 1, 2, 3, 0.
int WorseExitCode(int one, int other);

}  // namespace evpack::verifier
