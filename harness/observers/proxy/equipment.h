#pragma once

#include <map>
#include <optional>
#include <string>

#include "harness/observers/proxy/authority.h"
#include "harness/observers/proxy/proxy.h"
#include "harness/recorder/recorder.h"

namespace evpack::harness {

// What a run's exits need for TLS. It is made before any sandbox, since those must be told of it.
class TlsEquipment : public Part {
 public:
  explicit TlsEquipment(Recorder& recorder) : recorder_(recorder) {}

  // Points a sandbox at the exit of that name. Throws Error for a bad file under `trust`.
  void Equip(const std::string& exit, const v1::Sandbox::Proxy& settings, Spec& spec);
  // For an exit whose sandbox was equipped.
  void Equip(ProxyExit& exit);

 private:
  Recorder& recorder_;
  std::optional<Authority> authority_;
  std::map<std::string, Trust> trusts_;
};

}  // namespace evpack::harness
