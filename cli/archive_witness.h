#pragma once

#include <string>
#include <vector>

// `evpack archive witness` and `receipt`. Each returns the exit code, or throws.
namespace evpack::cli {

struct WitnessArguments {
  std::string folder;
  std::string policy = "policy.yaml";
  std::vector<std::string> packs;
  std::string output;
};

int RunWitness(const WitnessArguments& given);
int WriteReceipts(const WitnessArguments& given);

}  // namespace evpack::cli
