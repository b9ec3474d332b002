#pragma once

#include <optional>
#include <string>
#include <vector>

#include "review/result.h"
#include "verifier/evidence/receipt.h"

namespace evpack::review {

struct InputFile {
  std::string path;
  // Printable. If set, it is why the path cannot be read.
  std::string error;
  // The path of its receipt, if one was named.
  std::string receipt;
};

struct InputFiles {
  std::vector<InputFile> packs;
  // Each file once.
  std::vector<InputFile> rosters;
};

// Each of `paths` is a file, `-`, or a folder, which stands for the `.evpack` files and the rosters
// below it, sorted. A file named `roster` is a roster, as is each of `rosters`. Links to folders
// are not followed below a folder. Trouble with one path is an entry among the packs.
InputFiles FindInputs(const std::vector<std::string>& paths,
                      const std::vector<std::string>& rosters = {});

// The same, but a folder stands for its `.drill` files too, and need hold no pack.
InputFiles FindEvidence(const std::vector<std::string>& paths);

// Judges the receipt that was named for the file, or else the one beside it; nothing if there is
// none. Throws Error if it cannot be read as a receipt.
std::optional<Inclusion> ReadReceipt(const InputFile& file, const Policy& policy);

}  // namespace evpack::review
