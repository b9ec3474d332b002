#include "verifier/evidence/checkpoints.h"

#include "base/error.h"
#include "base/text.h"

namespace evpack::verifier {
namespace {

// The origin, the size, the root and the signature.
constexpr size_t kNoteLines = 4;

format::Checkpoint Open(const std::vector<std::string_view>& lines, const std::string& place,
                        const Policy& policy) {
  const std::vector<std::string_view> words = Split(lines[3], ' ');
  if (!lines[0].starts_with("evpack/") || words.size() != 3) {
    Fail("{}: not a checkpoint; give a file that `evpack run --checkpoint` wrote", place);
  }
  const std::string note =
      fmt::format("{}\n{}\n{}\n\n{}\n", lines[0], lines[1], lines[2], lines[3]);
  for (const v1::TrustedKey& trusted : policy.source().keys()) {
    format::PublicKey key = format::PublicKey::Parse(trusted.key());
    key.name = words[1];
    try {
      return format::OpenCheckpoint(note, key);
    } catch (const Error&) {
      continue;
    }
  }
  Fail(
      "{}: no key of the policy ({}) signed this checkpoint; use the run's own policy, and the "
      "file as it was written",
      place, Join(policy.key_ids(), ", "));
}

}  // namespace

void AddCheckpoints(std::string_view text, const std::string& name, const Policy& policy,
                    KeptCheckpoints& kept) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  const std::vector<std::string_view> all = Split(text, '\n');
  std::vector<std::string_view> lines;
  std::string place;
  bool any = false;
  for (size_t i = 0; i < all.size(); ++i) {
    const std::string_view line = Trim(all[i]);
    if (line.empty()) continue;
    if (lines.empty()) place = fmt::format("{}:{}", name, i + 1);
    lines.push_back(line);
    // A whole signature ends in its padding.
    const bool cut_short = i + 1 == all.size() && !line.ends_with('=');
    if (lines.size() < kNoteLines || cut_short) continue;
    const format::Checkpoint checkpoint = Open(lines, place, policy);
    kept[checkpoint.origin].push_back({checkpoint, place});
    lines.clear();
    any = true;
  }
  if (!any) Fail("{}: holds no checkpoint; give a file that `evpack run --checkpoint` wrote", name);
}

}  // namespace evpack::verifier
