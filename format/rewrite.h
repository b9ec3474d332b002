#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

// New packs from the signed bytes of old ones. No key is needed, and no signer is judged. An input
// may be `-`, for standard input. These throw Error, and then have changed no file.
namespace evpack::format {

// The input shows signs of tampering, which a rewrite would hide.
class Tampered : public Error {
 public:
  using Error::Error;
};

struct Rewritten {
  uint64_t streams = 0;
  // Attachments that were swapped for stubs.
  uint64_t redacted = 0;
  // What was left out of the input, one line each.
  std::vector<std::string> omissions;
  // The names of the result's streams that have no seal.
  std::vector<std::string> unfinished;
};

// Writes each stream of one run once, from its longest copy, to the new file `output`.
Rewritten JoinPacks(const std::vector<std::string>& inputs, const std::string& output);

// Swaps the attachments in `names`, or all if there are none, for stubs. Writes the new file
// `output`, or replaces `input` if that is empty.
Rewritten RedactPack(const std::string& input, const std::string& output,
                     const std::vector<std::string>& names);

// Whether a user who asks for `wanted` means this attachment: by its name, or by that as printed.
bool IsNamed(std::string_view name, std::string_view wanted);

}  // namespace evpack::format
