#include "format/sha256.h"

#include <sodium.h>

#include <cstring>
#include <new>

#include "format/bytes.h"

#ifdef EVPACK_HAVE_LIBCRYPTO
// The EVP interface reads a configuration file and loads providers on first use, which takes longer
// than verifying a small pack. The older one goes straight to the same assembly.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>
#endif

namespace evpack::format {
namespace {

#if defined(EVPACK_HAVE_LIBCRYPTO) && !defined(OPENSSL_NO_DEPRECATED_3_0)
using State = SHA256_CTX;
constexpr auto kBegin = SHA256_Init;
constexpr auto kUpdate = SHA256_Update;
void End(State& state, unsigned char* digest) { SHA256_Final(digest, &state); }
#else
using State = crypto_hash_sha256_state;
constexpr auto kBegin = crypto_hash_sha256_init;
constexpr auto kUpdate = crypto_hash_sha256_update;
void End(State& state, unsigned char* digest) { crypto_hash_sha256_final(&state, digest); }
#endif

}  // namespace

Hasher::Hasher() {
  static_assert(sizeof(State) <= sizeof(state_) && alignof(State) <= alignof(Hasher));
  kBegin(new (state_.data()) State);
}

void Hasher::Add(std::string_view bytes) {
  kUpdate(reinterpret_cast<State*>(state_.data()), Unsigned(bytes.data()), bytes.size());
}

Digest Hasher::Sum() const {
  State state;
  std::memcpy(&state, state_.data(), sizeof(state));
  Digest digest;
  End(state, Unsigned(digest.data()));
  return digest;
}

Digest Sha256(std::initializer_list<std::string_view> pieces) {
  Hasher hasher;
  for (const std::string_view piece : pieces) hasher.Add(piece);
  return hasher.Sum();
}

}  // namespace evpack::format
