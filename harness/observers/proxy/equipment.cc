#include "harness/observers/proxy/equipment.h"

#include "harness/observers/proxy/clients.h"
#include "harness/observers/proxy/rules.h"

namespace evpack::harness {

void TlsEquipment::Equip(const std::string& exit, const v1::Sandbox::Proxy& settings, Spec& spec) {
  PointAtProxy(spec);
  const Trust& trust =
      trusts_.try_emplace(exit, recorder_.folder().TrustedFiles(settings)).first->second;
  const bool opens = MayOpenTls(settings);
  if (!opens && settings.trust().empty()) return;
  // In a tunnel that is not opened, a client sees the server's own certificate.
  std::vector<std::string> certificates = trust.Certificates();
  if (opens) {
    if (!authority_) authority_.emplace();
    certificates.push_back(authority_->Certificate());
  }
  TrustInSandbox(certificates, spec);
}

void TlsEquipment::Equip(ProxyExit& exit) {
  exit.authority = authority_ ? &*authority_ : nullptr;
  exit.trust = &trusts_.at(exit.counts_with.empty() ? exit.name : exit.counts_with);
}

}  // namespace evpack::harness
