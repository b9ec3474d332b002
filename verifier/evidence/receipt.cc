#include "verifier/evidence/receipt.h"

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "format/receipt.h"
#include "schema/values.h"

namespace evpack::verifier {
namespace {

Inclusion Disbelieved(Integrity integrity, Statement problem) {
  return {.integrity = integrity, .problem = std::move(problem)};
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

// Why the key cannot vouch for the receipt, if it cannot.
std::optional<Statement> LedgerKeyDoubt(const LedgerSigner& signer, const format::Receipt& receipt,
                                        std::optional<int64_t> witnessed) {
  const v1::TrustedKey* key = signer.trusted;
  const auto dated = [&](Code code, const google::protobuf::Timestamp& date) {
    return Statement{code, {signer.id, Argument::Date(Nanos(date))}};
  };
  if (key == nullptr) return Statement{Code::kReceiptSignerUnknown, {signer.id}};
  if (key->vantage() != v1::VANTAGE_OUTSIDE)
    return Statement{Code::kReceiptSignerInside, {signer.id}};
  if (key->has_revoked() && !format::WitnessedBefore(witnessed, Nanos(key->revoked())))
    return dated(Code::kReceiptSignerRevoked, key->revoked());
  // A checkpoint is signed when its last entry is added, and before it is witnessed.
  const bool is_last = receipt.index + 1 == receipt.checkpoint.size;
  const int64_t latest = is_last ? receipt.entry.time : witnessed.value_or(INT64_MAX);
  if (key->has_not_before() && Plus(latest, kSecond) <= Nanos(key->not_before())) {
    return dated(Code::kReceiptSignerNotYetValid, key->not_before());
  }
  if (key->has_not_after() && receipt.entry.time > Nanos(key->not_after())) {
    return dated(Code::kReceiptSignerExpired, key->not_after());
  }
  return std::nullopt;
}

}  // namespace

Inclusion JudgeReceipt(const format::Receipt& receipt, const Policy& policy) {
  LedgerSigner signer;
  format::Sightings sightings;
  try {
    if (!receipt.ProofHolds()) Fail("its proof does not lead from its entry to its checkpoint");
    signer = FindLedgerSigner(receipt, policy);
    sightings = SightingsOf(receipt, policy);
  } catch (const Error& error) {
    return Disbelieved(Integrity::kTampered, {Code::kReceiptInvalid, {error.what()}});
  }
  const uint32_t quorum = policy.source().witness_quorum();
  const std::optional<int64_t> witnessed = sightings.WitnessedAt(quorum);
  if (sightings.size() < quorum) {
    return Disbelieved(Integrity::kUntrusted,
                       {Code::kReceiptShortOfQuorum, {sightings.size(), quorum}});
  }
  if (const auto doubt = LedgerKeyDoubt(signer, receipt, witnessed))
    return Disbelieved(Integrity::kUntrusted, *doubt);
  return {receipt.entry.id, {receipt.checkpoint.origin, receipt.index, witnessed}};
}

}  // namespace evpack::verifier
