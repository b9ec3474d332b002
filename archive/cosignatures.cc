#include "archive/cosignatures.h"

#include <algorithm>

#include "archive/files.h"
#include "archive/layout.h"
#include "archive/ledger.h"
#include "base/text.h"
#include "base/time.h"
#include "evpack/v1/policy.pb.h"

namespace evpack::archive {
namespace {

constexpr size_t kHashDigits = 16;

// The path of the checkpoint's last entry, in another folder and with the witness's hash after it.
std::string CosignaturePath(uint64_t size, const format::WitnessKey& witness) {
  return fmt::format("{}{}.{}", kCosignatureFolder,
                     EntryPath(size - 1).substr(kLedgerFolder.size()),
                     Hex(format::View(witness.Hash())).substr(0, kHashDigits));
}

struct CosignedNote {
  format::Checkpoint checkpoint;
  Cosignature cosignature;
};

// The file is the ledger's signed note, with the cosignature as one more line.
std::optional<CosignedNote> ReadCosignedNote(const std::string& file,
                                             const format::WitnessKey& witness) {
  const std::optional<std::string> text = ReadSmallFile(file);
  if (!text) return std::nullopt;
  const std::vector<std::string_view> lines = Split(*text, '\n');
  const auto checkpoint =
      lines.size() == 7 ? format::ParseCheckpoint(lines[0], lines[1], lines[2]) : std::nullopt;
  std::optional<int64_t> time;
  try {
    if (checkpoint) time = witness.Open(lines[5], *checkpoint);
  } catch (const Error& error) {
    FailDamaged(file, error.what());
  }
  if (!time) FailDamaged(file, "is not a checkpoint cosigned by " + witness.Id());
  return CosignedNote{*checkpoint, {std::string(lines[5]), *time}};
}

std::optional<Cosignature> ReadWithin(const std::string& folder, uint64_t size,
                                      uint64_t ledger_size, const format::WitnessKey& witness) {
  const std::string file = folder + "/" + CosignaturePath(size, witness);
  const std::optional<CosignedNote> note = ReadCosignedNote(file, witness);
  if (!note) return std::nullopt;
  if (note->checkpoint.size != size) FailDamaged(file, "holds the checkpoint of another size");
  const bool lost = size > ledger_size;
  if (lost ||
      !ReadEntryFile(folder, size - 1).note.starts_with(format::SignedText(note->checkpoint))) {
    throw Damaged(fmt::format(
        "{}: the ledger was {}: at {}, {} cosigned {} at size {}; restore the ledger from a copy",
        file, lost ? "rolled back" : "forked", FormatTime(note->cosignature.time), witness.Id(),
        lost ? "it" : "another ledger", size));
  }
  return note->cosignature;
}

}  // namespace

uint64_t CosignedSize(std::string_view path) {
  const size_t dot = path.find('.');
  if (!path.starts_with(kCosignatureFolder) || dot == path.npos) return 0;
  const std::string_view hash = path.substr(dot + 1);
  if (hash.size() != kHashDigits || hash.find_first_not_of("0123456789abcdef") != hash.npos)
    return 0;
  const std::string_view number = path.substr(0, dot).substr(kCosignatureFolder.size());
  const std::optional<uint64_t> index = EntryAt(fmt::format("{}{}", kLedgerFolder, number));
  return index ? *index + 1 : 0;
}

std::optional<Cosignature> ReadCosignature(const std::string& folder, uint64_t size,
                                           const format::WitnessKey& witness) {
  return ReadWithin(folder, size, size, witness);
}

void StoreCosignature(const std::string& folder, uint64_t size, const format::WitnessKey& witness,
                      const std::string& line) {
  WriteOnce(folder, CosignaturePath(size, witness),
            ReadEntryFile(folder, size - 1).note + line + "\n");
}

Cosignatures::Cosignatures(const std::string& folder, const std::vector<std::string>& files,
                           uint64_t size, const v1::Policy& policy) {
  std::vector<format::WitnessKey> witnesses;
  for (const v1::Witness& witness : policy.witnesses()) {
    witnesses.push_back(format::WitnessKey::Parse(witness.key()));
  }
  std::map<uint64_t, std::vector<const format::WitnessKey*>, std::greater<>> by_size;
  for (const std::string& path : files) {
    const uint64_t cosigned = CosignedSize(path);
    for (const format::WitnessKey& witness : witnesses) {
      if (cosigned > 0 && path == CosignaturePath(cosigned, witness)) {
        by_size[cosigned].push_back(&witness);
      }
    }
  }
  for (const auto& [cosigned, signers] : by_size) {
    format::Sightings sightings;
    std::vector<std::string> lines;
    for (const format::WitnessKey* witness : signers) {
      try {
        const std::optional<Cosignature> found = ReadWithin(folder, cosigned, size, *witness);
        if (!found) continue;
        sightings.Add(*witness, found->time);
        lines.push_back(found->line);
      } catch (const Damaged& damaged) {
        damage_.push_back({CosignaturePath(cosigned, *witness), damaged.what()});
      }
    }
    const std::optional<int64_t> at = sightings.WitnessedAt(policy.witness_quorum());
    // A larger checkpoint includes all that this one does.
    if (!at || (!witnessed_.empty() && witnessed_.begin()->second.at < *at)) continue;
    std::ranges::sort(lines);
    witnessed_[cosigned] = {cosigned, *at, std::move(lines)};
  }
}

const Witnessed* Cosignatures::Earliest(uint64_t index) const {
  const auto found = witnessed_.upper_bound(index);
  return found == witnessed_.end() ? nullptr : &found->second;
}

const Witnessed* Cosignatures::Latest(uint64_t index) const {
  return Earliest(index) == nullptr ? nullptr : &witnessed_.rbegin()->second;
}

}  // namespace evpack::archive
