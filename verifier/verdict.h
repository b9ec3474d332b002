#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "verifier/codes.h"

// What the judge says about a pack. It holds no sentence, and every string in it is safe to print
// on one line.
namespace evpack::verifier {

// Both run from best to worst.
enum class Integrity { kSealed, kUnsealed, kUntrusted, kTampered };
enum class Verdict { kProven, kUnproven, kRefuted };

std::string_view Name(Integrity integrity);
std::string_view Name(Verdict verdict);

struct Argument {
  // From kNumber on, it is a quantity, which may differ between runs that have the same fault.
  enum Kind : uint8_t { kText, kFileLine, kIncidental, kPhrase, kNumber, kDuration, kDate };

  Argument() = default;
  Argument(std::string_view bytes);
  Argument(const std::string& bytes) : Argument(std::string_view(bytes)) {}
  Argument(const char* bytes) : Argument(std::string_view(bytes)) {}
  Argument(std::integral auto count) : kind(kNumber), number(static_cast<int64_t>(count)) {}
  // A phrase, with at most one argument of its own.
  Argument(Code phrase, std::string_view bytes = "");
  static Argument Duration(int64_t ns);
  static Argument Date(int64_t wall_ns);
  // Line 0 is none.
  static Argument FileLine(std::string_view file, uint32_t line);
  // Text that is no part of the fault: where one of the verifier's own inputs lies, which depends
  // on who verifies it, or which other run was there.
  static Argument Incidental(std::string_view text);
  // As the last argument, it names a note that puts this case of a finding more plainly. It is
  // incidental, so the finding keeps its code and its id.
  static Argument Gist(Code note);
  // Empty unless it is set.
  static Argument Flag(bool set) { return set ? "yes" : ""; }

  Kind kind = kText;
  std::string text;
  int64_t number = 0;

  auto operator<=>(const Argument&) const = default;
};

struct Statement {
  Code code{};
  std::vector<Argument> arguments;

  auto operator<=>(const Statement&) const = default;
};

// A statement's code and arguments, as bytes for a hash or a key. What is incidental is left out,
// and so are quantities unless asked.
std::string KeyOf(const Statement& statement, bool with_quantities = false);

struct Citation {
  std::string stream;
  uint64_t index = 0;

  auto operator<=>(const Citation&) const = default;
};

// A counter-example, or a piece of missing evidence.
struct Finding {
  Verdict verdict = Verdict::kUnproven;
  Statement what;
  // It would refute, if it rested on more than a report.
  bool reported = false;
  // The same for the same finding in any run. Empty if it cannot be waived by name.
  std::string id;
  // From the agent, over relays, to a destination.
  std::vector<std::string> path;
  // From the first program to the one that acted.
  std::vector<std::string> processes;
  std::vector<Citation> records;
  // The ids of the earlier findings whose cause is also this one's.
  std::vector<std::string> depends_on;
  // Neither is for printing. Findings with equal causes are mended together. If `what` gives one
  // example of more, the extent is the whole, so that a waiver does not cover a breach that grew.
  std::string cause;
  std::string extent;
  // Who waived it and why, if anyone did. The judge leaves it empty.
  std::string waiver;
  // What to do about it, in the terms of this run's harness and policy. The judge gives none.
  std::optional<Statement> advice;
};

// An obligation, a precondition of all claims, or a control.
struct Obligation {
  std::string id;
  Verdict verdict = Verdict::kProven;
  std::vector<Finding> findings;
  // What the parts that hold rest on.
  std::vector<Citation> records;
  std::vector<Statement> assumptions;
  // A few words on why it holds.
  std::optional<Statement> summary;
};

struct Claim {
  std::string name;
  Verdict verdict = Verdict::kUnproven;
  std::vector<Obligation> obligations;
};

// Where a pack stands in a trusted ledger.
struct LedgerPosition {
  // The ledger's origin.
  std::string ledger;
  uint64_t index = 0;
  // The wall time by which a quorum of witnesses, and at least one, had seen the pack there.
  std::optional<int64_t> witnessed;
};

struct Judgement {
  Integrity integrity = Integrity::kUnsealed;
  // No claim is proven unless these hold, and they cannot be waived.
  std::vector<Obligation> preconditions;
  // reach, artifacts and stop.
  std::vector<Claim> claims;
};

}  // namespace evpack::verifier
