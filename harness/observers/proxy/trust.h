#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "harness/observers/proxy/tls.h"
#include "rules/host.h"

namespace evpack::harness {

// The authorities by which upstreams are verified: the system's, and those of the plan's `trust`.
// Any thread may use it.
class Trust {
 public:
  Trust() = default;
  // Takes PEM files. Throws Error, with the fix, for one that has no certificate or a broken one.
  explicit Trust(const std::vector<std::string>& files);

  // Each in DER. No key in those files is among them.
  std::vector<std::string> Certificates() const;
  // The client's side of a connection that only this host can answer. Throws Error.
  Tls Expect(const rules::Host& host);

 private:
  std::vector<std::string> added_;
  // Made when it is first needed, since the system's authorities are slow to load.
  std::once_flag once_;
  OpenSsl<ssl_ctx_st> context_;
};

// One certificate, from DER.
std::string ToPem(const std::string& certificate);

}  // namespace evpack::harness
