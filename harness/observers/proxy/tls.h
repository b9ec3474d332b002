#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"

struct bignum_st;
struct bio_st;
struct evp_pkey_st;
struct ssl_ctx_st;
struct ssl_st;
struct X509_extension_st;
struct x509_st;

namespace evpack::harness {

struct OpenSslFree {
  void operator()(bignum_st* object) const;
  void operator()(bio_st* object) const;
  void operator()(evp_pkey_st* object) const;
  void operator()(ssl_ctx_st* object) const;
  void operator()(ssl_st* object) const;
  void operator()(X509_extension_st* object) const;
  void operator()(x509_st* object) const;
};
template <typename Object>
using OpenSsl = std::unique_ptr<Object, OpenSslFree>;
using Tls = OpenSsl<ssl_st>;

// One side of a handshake rejected the other.
class TlsFailure : public Error {
 public:
  using Error::Error;
};

// These throw Error if the call of OpenSSL's that they are given failed.
void Succeeded(long result);
template <typename Object>
OpenSsl<Object> Made(Object* object) {
  Succeeded(object != nullptr ? 1 : 0);
  return OpenSsl<Object>(object);
}

// For either side: TLS 1.2 or later, with no renegotiation.
OpenSsl<ssl_ctx_st> NewTlsContext();

// Finds the server name in the first bytes that a TLS client sends. It answers nothing.
class ClientHelloReader {
 public:
  ClientHelloReader();
  ClientHelloReader(const ClientHelloReader&) = delete;
  ClientHelloReader& operator=(const ClientHelloReader&) = delete;

  // Takes the next bytes. Returns nothing while it needs more, and an empty name if they are not a
  // ClientHello with exactly one server name.
  std::optional<std::string> Read(std::string_view bytes);

 private:
  std::string name_;
  Tls ssl_;
};

}  // namespace evpack::harness
