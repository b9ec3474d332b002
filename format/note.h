#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "format/keys.h"

namespace evpack::format {

// What a C2SP checkpoint says.
struct Checkpoint {
  std::string origin;
  // Leaves in the tree.
  uint64_t size = 0;
  // 32 bytes.
  std::string root;

  bool operator==(const Checkpoint&) const = default;
};

// The three lines that a signature covers.
std::string SignedText(const Checkpoint& checkpoint);
// The reverse, of the lines without their newlines. Nothing unless each is strictly encoded.
std::optional<Checkpoint> ParseCheckpoint(std::string_view origin, std::string_view size,
                                          std::string_view root);
// Nothing unless the text is a number in decimal, without a sign or a leading zero.
std::optional<uint64_t> ParseSize(std::string_view text);

struct SignatureLine {
  std::string key_name;
  // 4 bytes.
  std::string key_id;
  std::string signature;
};

// Reads a note's signature line, of any algorithm, without its newline. It checks only the form.
std::optional<SignatureLine> ParseSignatureLine(std::string_view line);

// Returns the signed note. The origin must be visible ASCII.
std::string SignCheckpoint(const Checkpoint& checkpoint, const Signer& signer);

// Accepts only the very bytes that SignCheckpoint gives with the secret half of `key`: one
// signature, no extension lines, and one spelling of each number. Throws Error.
Checkpoint OpenCheckpoint(std::string_view note, const PublicKey& key);

}  // namespace evpack::format
