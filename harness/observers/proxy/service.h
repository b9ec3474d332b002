#pragma once

#include <mutex>
#include <string>

#include "evpack/v1/sandbox.pb.h"
#include "harness/observers/proxy/service_log.h"
#include "harness/runtimes/bubblewrap/sandbox.h"
#include "harness/runtimes/bubblewrap/spec.h"

namespace evpack::harness {

// A server in a sandbox of its own. In order: construct, Start, and Confirm. Connect and Kill may
// be called from other threads after construction.
class Service {
 public:
  // Builds the sandbox and holds the command back. `settings` must outlive this. Throws Error.
  Service(const v1::Sandbox::Service& settings, Spec spec, ServiceLog::Sink sink);

  const v1::Sandbox::Service& settings() const { return settings_; }
  const std::string& name() const { return settings_.name(); }
  // Whether all that it stores dies with it.
  bool owned() const;
  Sandbox& sandbox() { return sandbox_; }
  ServiceLog& log() { return log_; }

  // Returns once its port accepts. Throws Error, with its output, if it exits first, takes too long
  // or `interrupt` becomes readable.
  void Start(int interrupt);
  // A socket to its port, or none. It never waits, so the handshake may still be under way.
  Fd Connect() const;

  void Kill();
  // Kills it, waits for it and finishes its log.
  Sandbox::Ending Confirm();
  // After Confirm: whether it had ended before it was killed.
  bool ended_early() const { return ended_early_; }

 private:
  const v1::Sandbox::Service& settings_;
  ServiceLog log_;
  Sandbox sandbox_;
  std::once_flag killed_;
  bool ended_early_ = false;
};

}  // namespace evpack::harness
