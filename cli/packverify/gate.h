#pragma once

#include <string>
#include <vector>

namespace evpack::cli {

// packverify's options, as they were written.
struct GateArguments {
  std::string policy;
  std::string format = "text";
  // Each is FORMAT=FILE.
  std::vector<std::string> reports;
  std::string sign;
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

// Verifies the packs, writes the reports and returns the exit code. Throws Error.
int RunGate(const GateArguments& arguments);

}  // namespace evpack::cli
