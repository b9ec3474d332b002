#include "verifier/evidence/receipt.h"

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "format/receipt.h"
#include "schema/values.h"

namespace evpack::verifier {
namespace {

Listing Disbelieved(Integrity integrity, std::string problem, std::string fix) {
  return {.integrity = integrity, .problem = std::move(problem), .fix = std::move(fix)};
}

struct LedgerSigner {
  const v1::TrustedKey* trusted = nullptr;
  std::string id;
};

// The first `archive` key among the signatures, if any. Throws Error if it does not verify.
LedgerSigner FindLedgerSigner(const format::Receipt& receipt, const Policy& policy) {
  for (const v1::TrustedKey& trusted : policy.source().keys()) {
    if (trusted.role() != v1::TrustedKey::ARCHIVE) continue;
    format::PublicKey key = format::PublicKey::Parse(trusted.key());
    for (const std::string& line : receipt.signatures) {
      const format::SignatureLine signature = format::ParseSignatureLine(line).value();
      key.name = signature.key_name;
      if (key.IdBytes() != signature.key_id) continue;
      format::OpenCheckpoint(format::SignedText(receipt.checkpoint) + "\n" + line + "\n", key);
      return {&trusted, key.Id()};
    }
  }
  const format::SignatureLine first = format::ParseSignatureLine(receipt.signatures.at(0)).value();
  return {nullptr, first.key_name + "+" + Hex(first.key_id)};
}

// Throws Error if a cosignature by one of the policy's witnesses does not verify.
format::Sightings SightingsOf(const format::Receipt& receipt, const Policy& policy) {
  format::Sightings sightings;
  for (const format::WitnessKey& witness : policy.witnesses()) {
    for (const std::string& line : receipt.signatures) {
      if (const auto time = witness.Open(line, receipt.checkpoint)) sightings.Add(witness, *time);
    }
  }
  return sightings;
}

// Why the key cannot vouch for the receipt; otherwise empty.
std::string LedgerKeyDoubt(const v1::TrustedKey* key, const format::Receipt& receipt,
                           std::optional<int64_t> witnessed) {
  if (key == nullptr) return "which the policy does not have as an `archive` key";
  if (key->vantage() != v1::VANTAGE_OUTSIDE) return "whose vantage is not `outside`";
  if (key->has_revoked() && !format::WitnessedBefore(witnessed, Nanos(key->revoked()))) {
    return fmt::format("which was revoked on {}, and it was not witnessed before then",
                       FormatTime(Nanos(key->revoked())));
  }
  // A checkpoint is signed when its last entry is added, and before it is witnessed.
  const bool is_last = receipt.index + 1 == receipt.checkpoint.size;
  const int64_t latest = is_last ? receipt.entry.time : witnessed.value_or(INT64_MAX);
  if (key->has_not_before() && Plus(latest, kSecond) <= Nanos(key->not_before())) {
    return "which is valid only from " + FormatTime(Nanos(key->not_before()));
  }
  if (key->has_not_after() && receipt.entry.time > Nanos(key->not_after())) {
    return "which is valid only until " + FormatTime(Nanos(key->not_after()));
  }
  return "";
}

}  // namespace

Listing JudgeReceipt(const format::Receipt& receipt, const Policy& policy) {
  LedgerSigner signer;
  format::Sightings sightings;
  try {
    if (!receipt.ProofHolds()) Fail("its proof does not lead from its entry to its checkpoint");
    signer = FindLedgerSigner(receipt, policy);
    sightings = SightingsOf(receipt, policy);
  } catch (const Error& error) {
    return Disbelieved(Integrity::kTampered, fmt::format("the receipt is bad: {}", error.what()),
                       "get it again with `evpack archive receipt`");
  }
  const uint32_t quorum = policy.source().witness_quorum();
  const std::optional<int64_t> witnessed = sightings.WitnessedAt(quorum);
  if (sightings.size() < quorum) {
    return Disbelieved(
        Integrity::kUntrusted,
        fmt::format("the receipt is cosigned by {} of the policy's witnesses, and the quorum is {}",
                    sightings.size(), quorum),
        "run `evpack archive witness`, then `evpack archive receipt`, with this policy");
  }
  const std::string doubt = LedgerKeyDoubt(signer.trusted, receipt, witnessed);
  if (!doubt.empty()) {
    return Disbelieved(Integrity::kUntrusted,
                       fmt::format("the receipt is signed by {}, {}", signer.id, doubt),
                       "get a receipt of a ledger that the policy trusts; or, if its keeper "
                       "confirms the key, list it under `keys` with `role: archive`");
  }
  return {receipt.entry.id, {receipt.checkpoint.origin, receipt.index, witnessed}};
}

}  // namespace evpack::verifier
