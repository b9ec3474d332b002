#include "archive/kept_checkpoints.h"

#include <span>
#include <string_view>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "evpack/v1/policy.pb.h"
#include "format/ledger_entry.h"
#include "format/limits.h"

namespace evpack::archive {
namespace {

constexpr size_t kLargestKeptFile = 16 * format::kMiB;
// The origin, the size and the root.
constexpr size_t kSignedLines = 3;

// `lines` start at a checkpoint, and none is blank. Witnesses may have signed it too.
format::Checkpoint OpenKept(std::span<const std::string_view> lines, const std::string& place,
                            const v1::Policy& policy) {
  for (size_t i = kSignedLines; i < lines.size(); ++i) {
    const std::optional<format::SignatureLine> signature = format::ParseSignatureLine(lines[i]);
    if (!signature) break;
    const std::string note =
        fmt::format("{}\n{}\n{}\n\n{}\n", lines[0], lines[1], lines[2], lines[i]);
    for (const v1::TrustedKey& trusted : policy.keys()) {
      if (trusted.role() != v1::TrustedKey::ARCHIVE) continue;
      format::PublicKey key = format::PublicKey::Parse(trusted.key());
      key.name = signature->key_name;
      try {
        return format::OpenCheckpoint(note, key);
      } catch (const Error&) {
        continue;
      }
    }
  }
  Fail(
      "{}: no `archive` key of the policy signed this checkpoint; use the archive's own policy, "
      "and the file as it was written",
      place);
}

}  // namespace

std::vector<KeptLedger> ReadKeptLedgers(const std::vector<std::string>& files,
                                        const v1::Policy& policy) {
  std::vector<KeptLedger> kept;
  for (const std::string& file : files) {
    const std::string text = ReadFile(file, kLargestKeptFile);
    std::vector<std::string_view> lines;
    std::vector<size_t> numbers;
    size_t number = 0;
    for (const std::string_view line : Split(text, '\n')) {
      ++number;
      if (format::WithoutPadding(line).empty()) continue;
      lines.push_back(format::WithoutPadding(line));
      numbers.push_back(number);
    }
    const size_t before = kept.size();
    for (size_t i = 0; i < lines.size(); ++i) {
      if (!lines[i].starts_with(format::kLedgerOrigin)) continue;
      const std::string place = fmt::format("{}:{}", file, numbers[i]);
      kept.push_back({OpenKept(std::span(lines).subspan(i), place, policy), place});
    }
    if (kept.size() == before)
      Fail("{}: holds no checkpoint of a ledger; give a file that --save-checkpoint wrote", file);
  }
  return kept;
}

}  // namespace evpack::archive
