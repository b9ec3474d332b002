#include "harness/observers/proxy/trust.h"

#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"

namespace evpack::harness {
namespace {

constexpr size_t kLargestBundle = size_t{16} << 20;

std::vector<std::string> CertificatesIn(const std::string& file) {
  const std::string text = ReadFile(file, kLargestBundle);
  const OpenSsl<BIO> source = Made(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())));
  std::vector<std::string> found;
  unsigned char* der = nullptr;
  long size = 0;
  while (PEM_bytes_read_bio(&der, &size, nullptr, PEM_STRING_X509, source.get(), nullptr,
                            nullptr) == 1) {
    found.emplace_back(der, der + size);
    OPENSSL_free(der);
  }
  return found;
}

// Null if it is malformed.
OpenSsl<X509> ParseCertificate(const std::string& der) {
  const auto* from = reinterpret_cast<const unsigned char*>(der.data());
  return OpenSsl<X509>(d2i_X509(nullptr, &from, static_cast<long>(der.size())));
}

}  // namespace

Trust::Trust(const std::vector<std::string>& files) {
  for (const std::string& file : files) {
    const std::vector<std::string> found = CertificatesIn(file);
    if (found.empty() || !std::ranges::all_of(found, [](const std::string& der) {
          return ParseCertificate(der) != nullptr;
        })) {
      Fail(
          "{}: is under `trust` in plan.yaml, and has no certificate or a broken one; give a PEM "
          "file, with `-----BEGIN CERTIFICATE-----`",
          Printable(file));
    }
    added_.insert(added_.end(), found.begin(), found.end());
  }
}

std::vector<std::string> Trust::Certificates() const {
  std::vector<std::string> all;
  const char* system = X509_get_default_cert_file();
  if (std::filesystem::exists(system)) all = CertificatesIn(system);
  all.insert(all.end(), added_.begin(), added_.end());
  return all;
}

Tls Trust::Expect(const rules::Host& host) {
  std::call_once(once_, [this] {
    context_ = NewTlsContext();
    SSL_CTX_set_verify(context_.get(), SSL_VERIFY_PEER, nullptr);
    Succeeded(SSL_CTX_set_default_verify_paths(context_.get()));
    X509_STORE* const store = SSL_CTX_get_cert_store(context_.get());
    // A listed certificate is trusted although its issuer is not listed.
    X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
    for (const std::string& der : added_) X509_STORE_add_cert(store, ParseCertificate(der).get());
  });
  Tls tls = Made(SSL_new(context_.get()));
  SSL_set_connect_state(tls.get());
  X509_VERIFY_PARAM* const expected = SSL_get0_param(tls.get());
  if (host.kind != rules::Host::Kind::kName) {
    Succeeded(X509_VERIFY_PARAM_set1_ip_asc(expected, host.text.c_str()));
    return tls;
  }
  X509_VERIFY_PARAM_set_hostflags(expected, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  Succeeded(X509_VERIFY_PARAM_set1_host(expected, host.text.data(), host.text.size()));
  Succeeded(SSL_set_tlsext_host_name(tls.get(), host.text.c_str()));
  return tls;
}

std::string ToPem(const std::string& certificate) {
  const OpenSsl<BIO> sink = Made(BIO_new(BIO_s_mem()));
  PEM_write_bio(sink.get(), PEM_STRING_X509, "",
                reinterpret_cast<const unsigned char*>(certificate.data()),
                static_cast<long>(certificate.size()));
  char* text = nullptr;
  const long size = BIO_get_mem_data(sink.get(), &text);
  return {text, static_cast<size_t>(size)};
}

}  // namespace evpack::harness
