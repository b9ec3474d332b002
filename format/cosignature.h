#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "format/keys.h"
#include "format/note.h"
#include "format/sha256.h"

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
  // Of its name and bytes. The id is the first four bytes.
  Digest Hash() const;

  // The wall time at which this witness saw the checkpoint, by a note's signature line without its
  // newline. Nothing if the line is another key's. Throws Error if it is this key's by its name and
  // id, and does not verify or states no time.
  std::optional<int64_t> Open(std::string_view line, const Checkpoint& checkpoint) const;

 private:
  PublicKey key_;
  std::string id_;
};

// When each of some witnesses first saw one checkpoint.
class Sightings {
 public:
  // A key counts once, however often and under whatever names it is added.
  void Add(const WitnessKey& witness, int64_t time);
  size_t size() const { return times_.size(); }
  // The time by which `quorum` of them, and at least one, had seen it; nothing if fewer did.
  std::optional<int64_t> WitnessedAt(size_t quorum) const;

 private:
  std::map<std::string, int64_t> times_;
};

// Whether what was witnessed at that time surely came before `moment`. A cosignature's time is
// rounded down to a second.
bool WitnessedBefore(std::optional<int64_t> witnessed, int64_t moment);

}  // namespace evpack::format
