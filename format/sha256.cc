#include "format/sha256.h"

#include <sodium.h>

#include "format/bytes.h"

#ifdef EVPACK_HAVE_LIBCRYPTO
// The EVP interface reads a configuration file and loads providers on first use, which takes longer
// than verifying a small pack. The older one goes straight to the same assembly.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>
#endif

namespace evpack::format {

Digest Sha256(std::initializer_list<std::string_view> pieces) {
  Digest digest;
#if defined(EVPACK_HAVE_LIBCRYPTO) && !defined(OPENSSL_NO_DEPRECATED_3_0)
  SHA256_CTX state;
  SHA256_Init(&state);
  for (const std::string_view piece : pieces) SHA256_Update(&state, piece.data(), piece.size());
  SHA256_Final(Unsigned(digest.data()), &state);
#else
  crypto_hash_sha256_state state;
  crypto_hash_sha256_init(&state);
  for (const std::string_view piece : pieces) {
    crypto_hash_sha256_update(&state, Unsigned(piece.data()), piece.size());
  }
  crypto_hash_sha256_final(&state, Unsigned(digest.data()));
#endif
  return digest;
}

}  // namespace evpack::format
