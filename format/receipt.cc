#include "format/receipt.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "format/base64.h"
#include "format/tree.h"

namespace evpack::format {
namespace {

constexpr std::string_view kReceiptHeader = "c2sp.org/tlog-proof@v1";

// The lines of a receipt that are not blank.
class ReceiptLines {
 public:
  ReceiptLines(std::string_view text, const std::string& name) : name_(name) {
    if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
    lines_ = Split(text, '\n');
  }

  // Empty at the end.
  std::string_view Next() {
    while (taken_ < lines_.size()) {
      const std::string_view line = Trim(lines_[taken_++]);
      if (!line.empty()) return line;
    }
    return {};
  }

  // What follows the word on the next line.
  std::string_view After(std::string_view word) {
    const std::string_view line = Next();
    if (!line.starts_with(word)) Refuse(fmt::format("a line that starts with `{}`", Trim(word)));
    return line.substr(word.size());
  }

  [[noreturn]] void Refuse(std::string_view expected) const {
    Fail("{}:{}: expected {}; give a receipt as `evpack archive receipt` wrote it, in UTF-8", name_,
         taken_, expected);
  }

 private:
  const std::string& name_;
  std::vector<std::string_view> lines_;
  size_t taken_ = 0;
};

}  // namespace

std::string Receipt::Encode() const {
  std::string text =
      fmt::format("{}\nextra {}\nindex {}\n", kReceiptHeader, ToBase64(entry.Encode()), index);
  for (const Digest& hash : proof) text += ToBase64(View(hash)) + "\n";
  return text + "\n" + SignedText(checkpoint) + "\n" + Join(signatures, "\n") + "\n";
}

Receipt Receipt::Decode(std::string_view text, const std::string& name) {
  ReceiptLines lines(text, name);
  if (lines.Next() != kReceiptHeader) lines.Refuse(fmt::format("`{}`", kReceiptHeader));
  Receipt receipt;
  const std::string leaf = FromBase64(lines.After("extra ")).value_or("");
  try {
    receipt.entry = LedgerEntry::Decode(leaf);
  } catch (const Error&) {
    lines.Refuse("the base64 of a ledger's entry");
  }
  const std::optional<uint64_t> index = ParseSize(lines.After("index "));
  if (!index) lines.Refuse("the entry's number");
  receipt.index = *index;

  std::string_view line = lines.Next();
  for (; !line.starts_with(kLedgerOrigin); line = lines.Next()) {
    const std::string hash = FromBase64(line).value_or("");
    if (hash.size() != sizeof(Digest)) lines.Refuse("the base64 of a hash, or a ledger's origin");
    std::ranges::copy(hash, receipt.proof.emplace_back().begin());
  }
  const std::string_view size = lines.Next();
  const std::optional<Checkpoint> checkpoint = ParseCheckpoint(line, size, lines.Next());
  if (!checkpoint) lines.Refuse("a checkpoint's origin, size and root to end here");
  receipt.checkpoint = *checkpoint;

  for (line = lines.Next(); !line.empty() || receipt.signatures.empty(); line = lines.Next()) {
    if (!ParseSignatureLine(line)) lines.Refuse("a signature");
    receipt.signatures.emplace_back(line);
  }
  return receipt;
}

bool Receipt::ProofHolds() const {
  const auto root = RootFromInclusion(LeafHash(entry.Encode()), index, checkpoint.size, proof);
  return root && View(*root) == checkpoint.root;
}

}  // namespace evpack::format
