#include "archive/receipt.h"

#include <functional>

#include "archive/layout.h"
#include "base/text.h"

namespace evpack::archive {
namespace {

format::Receipt ReceiptAt(const Ledger& ledger, uint64_t index, uint64_t size,
                          const std::vector<std::string>& cosignatures) {
  const EntryFile last = ledger.Signed(size);
  const std::string_view note = Trim(last.note);
  format::Receipt receipt{
      .entry = ledger.Entry(index),
      .index = index,
      .proof = format::ProveInclusion(std::bind_front(&Ledger::Subtree, &ledger), index, size),
      .checkpoint = last.Open(size - 1),
      .signatures = {std::string(note.substr(note.rfind('\n') + 1))}};
  receipt.signatures.insert(receipt.signatures.end(), cosignatures.begin(), cosignatures.end());
  if (!receipt.ProofHolds()) {
    FailDamaged(ledger.folder() + "/" + EntryPath(index),
                "this entry, or one that its proof needs, is not what the ledger's key signed");
  }
  return receipt;
}

}  // namespace

std::vector<format::Receipt> MakeReceipts(const Ledger& ledger, uint64_t index,
                                          const Cosignatures& cosignatures, bool needs_witnesses) {
  std::vector<format::Receipt> receipts;
  for (const Witnessed* by : {cosignatures.Earliest(index), cosignatures.Latest(index)}) {
    if (by != nullptr) receipts.push_back(ReceiptAt(ledger, index, by->size, by->lines));
  }
  if (needs_witnesses) return receipts;
  for (const uint64_t size : {index + 1, ledger.size()}) {
    receipts.push_back(ReceiptAt(ledger, index, size, {}));
  }
  return receipts;
}

}  // namespace evpack::archive
