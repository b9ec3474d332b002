#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "format/ledger_entry.h"
#include "format/note.h"

namespace evpack::v1 {
class Policy;
}

// The first step of an audit: all that can be checked without opening a pack. The other two are in
// review/archived.h, and cli/archive_audit.cc joins them.
namespace evpack::archive {

struct Problem {
  // A warning fails nothing. The others stand for exit codes 2, 4 and 4.
  enum class Kind { kWarning, kError, kUntrusted, kTampered };
  Kind kind = Kind::kTampered;
  std::string path;
  std::string message;
};

struct CheckedLedger {
  std::vector<Problem> problems;
  // The packs that the archive must hold, in the ledger's order.
  std::vector<format::ArchivedPack> holdings;
  // The last checkpoint and its signed note; empty unless the ledger is whole and trusted, and
  // agrees with the kept checkpoints.
  format::Checkpoint checkpoint;
  std::string note;
};

// The files in the archive's four folders, as paths from its top. Adders may be at work.
std::vector<std::string> ListFiles(const std::string& folder);

// Reads the entries, pointers and cosignatures among `files` from `folder`, but no object, so those
// may be elsewhere. `kept` are the paths of files of checkpoints. Throws Error if one of those is
// bad, or if nothing suggests that there ever was an archive.
CheckedLedger CheckLedger(const std::string& folder, const std::vector<std::string>& files,
                          const v1::Policy& policy, const std::vector<std::string>& kept);

}  // namespace evpack::archive
