#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "format/keys.h"

namespace evpack::writer {

// A key that something else holds. Each signature is verified, since one bad checkpoint would make
// an honest pack read as tampered.
class ExternalSigner final : public format::Signer {
 public:
  using Function = std::function<std::string(std::string_view message)>;

  // `holder` names the other party in messages. `sign` may throw Error.
  ExternalSigner(format::PublicKey key, std::string holder, Function sign);

  const format::PublicKey& public_key() const override { return key_; }
  std::string Sign(std::string_view message) const override;

 private:
  format::PublicKey key_;
  std::string holder_;
  Function sign_;
};

}  // namespace evpack::writer
