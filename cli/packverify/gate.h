#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/command.h"
#include "format/keys.h"
#include "reports/formats.h"
#include "review/batch.h"

namespace evpack::cli {

// packverify's options, as they were written.
struct GateArguments {
  std::string policy;
  std::string format = "text";
  // Each is FORMAT=FILE.
  std::vector<std::string> reports;
  std::string sign;
  std::string receipt;
  std::string at;
  std::string colour = "auto";
  unsigned jobs = 0;
  bool audit = false;
  bool verbose = false;
  std::vector<std::string> checkpoints;
  std::vector<std::string> rosters;
  std::vector<std::string> packs;
};

std::vector<std::string> FormatNames();

// Those that packverify shares with an archive's audit: how to judge, and how to report.
void DeclareGateOptions(Command command, GateArguments& arguments);

struct WantedReport {
  const reports::Format* format = nullptr;
  // Empty for standard output.
  std::string path;
};

// A policy, and the reports on what is judged under it. Everything here throws Error.
class ReviewGate {
 public:
  // `program` leads each message. The arguments must outlive this.
  ReviewGate(std::string_view program, const GateArguments& arguments);

  const verifier::Policy& policy() const { return policy_; }
  const review::Options& options() const { return options_; }
  std::vector<std::string> ReportPaths() const;

  // Refuses a report that would replace one of `inputs`, or a file that the gate itself has read.
  void Protect(std::vector<std::string_view> inputs) const;
  // Writes the reports on all that `judge` gives, of about `packs` packs. Returns the exit code.
  int Report(size_t packs,
             const std::function<review::Summary(const review::TakeResult&)>& judge) const;

 private:
  std::string program_;
  const GateArguments& arguments_;
  std::vector<WantedReport> wanted_;
  std::optional<format::SecretKey> signer_;
  std::string policy_text_;
  verifier::Policy policy_;
  review::Options options_;
};

// Verifies the packs, writes the reports and returns the exit code. Throws Error.
int RunGate(const GateArguments& arguments);

}  // namespace evpack::cli
