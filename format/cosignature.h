#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "format/keys.h"
#include "format/note.h"

// The Ed25519 cosignatures of C2SP tlog-cosignature v1.0.0.
namespace evpack::format {

class WitnessKey {
 public:
  // Reads `name+id+base64`, of signature type 4. Throws Error.
  static WitnessKey Parse(std::string_view text);

  // 32 bytes. A cosignature does not cover the name, so these alone tell witnesses apart.
  const std::string& bytes() const { return key_.bytes; }
  // `name+id`, as messages show it.
  std::string Id() const;

  // The wall time at which this witness saw the checkpoint, by a note's signature line without its
  // newline. Nothing if the line is another key's. Throws Error if it is this key's by its name and
  // id, and does not verify or states no time.
  std::optional<int64_t> Open(std::string_view line, const Checkpoint& checkpoint) const;

 private:
  std::string IdBytes() const;

  PublicKey key_;
};

}  // namespace evpack::format
