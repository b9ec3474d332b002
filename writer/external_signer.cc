#include "writer/external_signer.h"

#include <utility>

#include "base/error.h"

namespace evpack::writer {

ExternalSigner::ExternalSigner(format::PublicKey key, std::string holder, Function sign)
    : key_(std::move(key)), holder_(std::move(holder)), sign_(std::move(sign)) {
  format::CheckKeyName(key_.name);
  if (key_.bytes.size() != format::kPublicKeySize) {
    Fail("a public key must be {} raw bytes, not {}; of a DER key, take the last {}",
         format::kPublicKeySize, key_.bytes.size(), format::kPublicKeySize);
  }
}

std::string ExternalSigner::Sign(std::string_view message) const {
  std::string signature;
  try {
    signature = sign_(message);
  } catch (const Error& error) {
    Fail("{} did not sign with {}: {}", holder_, key_.Id(), error.what());
  }
  if (!key_.Verifies(message, signature)) {
    Fail(
        "{} gave a signature that {} does not verify; it must sign the message itself, not a "
        "hash, with that Ed25519 key",
        holder_, key_.Id());
  }
  return signature;
}

}  // namespace evpack::writer
