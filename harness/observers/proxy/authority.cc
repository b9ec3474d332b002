#include "harness/observers/proxy/authority.h"

#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <array>
#include <vector>

#include "base/text.h"
#include "format/random.h"

namespace evpack::harness {
namespace {

// With a wildcard in the plan, the agent chooses how many hosts there are.
constexpr size_t kMostCertificates = 256;
constexpr long kSecondsInADay = 86'400;

using Extensions = std::vector<std::pair<int, std::string>>;

OpenSsl<EVP_PKEY> NewCurveKey() { return Made(EVP_EC_gen("P-256")); }

// With no issuer, it is signed by its own key.
OpenSsl<X509> Certify(EVP_PKEY* key, const std::string& name, const Extensions& extensions,
                      X509* issuer, EVP_PKEY* issuers_key) {
  OpenSsl<X509> made = Made(X509_new());
  if (issuer == nullptr) issuer = made.get();
  const std::string serial = format::RandomBytes(16);
  const OpenSsl<BIGNUM> number =
      Made(BN_bin2bn(reinterpret_cast<const unsigned char*>(serial.data()),
                     static_cast<int>(serial.size()), nullptr));
  X509_set_version(made.get(), X509_VERSION_3);
  BN_to_ASN1_INTEGER(number.get(), X509_get_serialNumber(made.get()));
  X509_gmtime_adj(X509_getm_notBefore(made.get()), -kSecondsInADay);
  X509_gmtime_adj(X509_getm_notAfter(made.get()), 365 * kSecondsInADay);
  X509_NAME_add_entry_by_NID(X509_get_subject_name(made.get()), NID_commonName, MBSTRING_ASC,
                             reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1, 0);
  X509_set_issuer_name(made.get(), X509_get_subject_name(issuer));
  X509_set_pubkey(made.get(), key);
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, made.get(), nullptr, nullptr, 0);
  for (const auto& [kind, value] : extensions) {
    X509_add_ext(made.get(),
                 Made(X509V3_EXT_conf_nid(nullptr, &context, kind, value.c_str())).get(), -1);
  }
  Succeeded(X509_sign(made.get(), issuers_key, EVP_sha256()));
  return made;
}

// A client that offers HTTP/2 alone is told so by the handshake.
int ChooseHttp1(SSL* /*tls*/, const unsigned char** chosen, unsigned char* size,
                const unsigned char* offered, unsigned offered_size, void* /*argument*/) {
  static constexpr std::string_view kOurs = "\x08http/1.1\x08http/1.0";
  const int result = SSL_select_next_proto(const_cast<unsigned char**>(chosen), size,
                                           reinterpret_cast<const unsigned char*>(kOurs.data()),
                                           kOurs.size(), offered, offered_size);
  return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

}  // namespace

// Strict clients want the key usages and both key identifiers.
Authority::Authority()
    : key_(NewCurveKey()),
      certificate_(Certify(key_.get(), "evpack run " + Hex(format::RandomBytes(8)),
                           {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                            {NID_key_usage, "critical,keyCertSign,cRLSign"},
                            {NID_subject_key_identifier, "hash"}},
                           nullptr, key_.get())),
      hosts_key_(NewCurveKey()) {}

std::string Authority::Certificate() const {
  std::string der(static_cast<size_t>(i2d_X509(certificate_.get(), nullptr)), '\0');
  auto* into = reinterpret_cast<unsigned char*>(der.data());
  i2d_X509(certificate_.get(), &into);
  return der;
}

Tls Authority::Impersonate(const rules::Host& host) {
  const std::lock_guard lock(mutex_);
  if (!hosts_.contains(host.text)) {
    if (hosts_.size() >= kMostCertificates) hosts_.clear();
    const bool named = host.kind == rules::Host::Kind::kName;
    const OpenSsl<X509> certificate =
        Certify(hosts_key_.get(), "evpack proxy",
                {{NID_basic_constraints, "critical,CA:FALSE"},
                 {NID_key_usage, "critical,digitalSignature"},
                 {NID_ext_key_usage, "serverAuth"},
                 {NID_subject_key_identifier, "hash"},
                 {NID_authority_key_identifier, "keyid"},
                 {NID_subject_alt_name, (named ? "DNS:" : "IP:") + host.text}},
                certificate_.get(), key_.get());
    OpenSsl<SSL_CTX> context = NewTlsContext();
    Succeeded(SSL_CTX_use_certificate(context.get(), certificate.get()));
    Succeeded(SSL_CTX_use_PrivateKey(context.get(), hosts_key_.get()));
    SSL_CTX_set_alpn_select_cb(context.get(), ChooseHttp1, nullptr);
    SSL_CTX_set_num_tickets(context.get(), 0);
    hosts_.emplace(host.text, std::move(context));
  }
  Tls tls = Made(SSL_new(hosts_.at(host.text).get()));
  SSL_set_accept_state(tls.get());
  return tls;
}

}  // namespace evpack::harness
