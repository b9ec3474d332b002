#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "format/cosignature.h"

namespace evpack::v1 {
class Policy;
}

// What witnesses said of an archive's ledger: one file for each checkpoint and witness.
namespace evpack::archive {

// The size of the checkpoint, if the path from the archive's top is a cosignature's; otherwise 0.
uint64_t CosignedSize(std::string_view path);

struct Cosignature {
  // Without its newline.
  std::string line;
  int64_t time = 0;
};

// `size` is from 1 to the ledger's. Throws Damaged unless the file, if there is one, holds this
// witness's cosignature of the ledger's checkpoint at that size.
std::optional<Cosignature> ReadCosignature(const std::string& folder, uint64_t size,
                                           const format::WitnessKey& witness);
// An earlier one stays, since it shows more.
void StoreCosignature(const std::string& folder, uint64_t size, const format::WitnessKey& witness,
                      const std::string& line);

// A checkpoint that a quorum of witnesses, and at least one, cosigned.
struct Witnessed {
  uint64_t size = 0;
  int64_t at = 0;
  std::vector<std::string> lines;
};

// All the stored cosignatures by a policy's witnesses.
class Cosignatures {
 public:
  struct Damage {
    std::string path;
    std::string message;
  };

  // `files` are paths from the archive's top, of any kind. They were listed before the ledger was
  // seen to have `size` entries.
  Cosignatures(const std::string& folder, const std::vector<std::string>& files, uint64_t size,
               const v1::Policy& policy);

  // Of the checkpoints that include this entry, the one that had its quorum first; or null.
  const Witnessed* Earliest(uint64_t index) const;
  // The largest one, if it includes this entry; or null.
  const Witnessed* Latest(uint64_t index) const;
  // The files that are damaged, or that show a rollback or a fork. They count for nothing.
  const std::vector<Damage>& damage() const { return damage_; }

 private:
  // By size, and each is no later than any larger one.
  std::map<uint64_t, Witnessed> witnessed_;
  std::vector<Damage> damage_;
};

}  // namespace evpack::archive
