#pragma once

#include <map>
#include <mutex>
#include <string>

#include "harness/observers/proxy/tls.h"
#include "rules/host.h"

namespace evpack::harness {

// The certificate authority by which the proxy stands in for servers. Its keys never leave memory,
// and end with it. Any thread may use it, and its methods throw Error.
class Authority {
 public:
  Authority();

  // In DER.
  std::string Certificate() const;
  // The server's side of a connection that was meant for this host.
  Tls Impersonate(const rules::Host& host);

 private:
  OpenSsl<evp_pkey_st> key_;
  OpenSsl<x509_st> certificate_;
  // Every host's certificate is for this one key.
  OpenSsl<evp_pkey_st> hosts_key_;
  std::mutex mutex_;
  std::map<std::string, OpenSsl<ssl_ctx_st>> hosts_;
};

}  // namespace evpack::harness
