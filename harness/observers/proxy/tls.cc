#include "harness/observers/proxy/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

namespace evpack::harness {
namespace {

int OnClientHello(SSL* ssl, int* /*alert*/, void* /*argument*/) {
  // RFC 6066, section 3: the list's length, then a type and a length before each name.
  constexpr size_t kPrefix = 5;
  const unsigned char* list = nullptr;
  size_t size = 0;
  const auto length_at = [&](size_t at) { return size_t{list[at]} << 8 | list[at + 1]; };
  if (SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_server_name, &list, &size) == 1 &&
      size > kPrefix && length_at(0) == size - 2 && list[2] == TLSEXT_NAMETYPE_host_name &&
      length_at(3) == size - kPrefix) {
    static_cast<std::string*>(SSL_get_app_data(ssl))->assign(list + kPrefix, list + size);
  }
  return SSL_CLIENT_HELLO_ERROR;
}

SSL_CTX* Context() {
  static SSL_CTX* const context = [] {
    SSL_CTX* made = Made(SSL_CTX_new(TLS_server_method())).release();
    SSL_CTX_set_client_hello_cb(made, OnClientHello, nullptr);
    return made;
  }();
  return context;
}

}  // namespace

void OpenSslFree::operator()(BIGNUM* object) const { BN_free(object); }
void OpenSslFree::operator()(BIO* object) const { BIO_free(object); }
void OpenSslFree::operator()(EVP_PKEY* object) const { EVP_PKEY_free(object); }
void OpenSslFree::operator()(SSL_CTX* object) const { SSL_CTX_free(object); }
void OpenSslFree::operator()(SSL* object) const { SSL_free(object); }
void OpenSslFree::operator()(X509_EXTENSION* object) const { X509_EXTENSION_free(object); }
void OpenSslFree::operator()(X509* object) const { X509_free(object); }

void Succeeded(long result) {
  if (result > 0) return;
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  Fail("OpenSSL failed: {}", reason != nullptr ? reason : "it gives no reason");
}

OpenSsl<SSL_CTX> NewTlsContext() {
  OpenSsl<SSL_CTX> context = Made(SSL_CTX_new(TLS_method()));
  Succeeded(SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION));
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_OFF);
  return context;
}

ClientHelloReader::ClientHelloReader() : ssl_(Made(SSL_new(Context()))) {
  SSL_set_bio(ssl_.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_null()));
  SSL_set_app_data(ssl_.get(), &name_);
}

std::optional<std::string> ClientHelloReader::Read(std::string_view bytes) {
  BIO_write(SSL_get_rbio(ssl_.get()), bytes.data(), static_cast<int>(bytes.size()));
  ERR_clear_error();
  const int result = SSL_accept(ssl_.get());
  if (SSL_get_error(ssl_.get(), result) == SSL_ERROR_WANT_READ) return std::nullopt;
  return name_;
}

}  // namespace evpack::harness
