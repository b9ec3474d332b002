#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "evpack/v1/records.pb.h"
#include "evpack/v1/sandbox.pb.h"
#include "harness/runtimes/bubblewrap/spec.h"

namespace evpack::harness {

// Worthless credential files, each mounted read-only over its path and watched from outside. Every
// record belongs to a source with CREDENTIALS coverage, in the stream of the agent's tracer. With
// no decoy in the plan, it does nothing.
//
//   Decoys decoys(settings, sink);  // After StopSignals, and it must outlive the sandbox.
//   decoys.AddTo(spec);             // After every other bind is in `spec`.
//   Sandbox sandbox(spec, ...);
//   ... before `start`, append decoys.Watch() ...
//   ... Release, and later Confirm ...
//   const uint64_t dropped = decoys.Finish();  // Before `end`; add it to the source's count.
class Decoys {
 public:
  // Gets a TOUCHED `credential` as Tracer::Sink gets its records, but on either of two threads.
  using Sink = std::function<void(v1::Record&)>;

  // Makes the files. `settings` come from the plan's reader, which checks the paths. Throws Error.
  Decoys(const v1::Sandbox& settings, Sink touched);
  ~Decoys();

  // Adds the mounts, and asks the tracer who opens them. Throws Error.
  void AddTo(Spec& spec);
  // Starts watching, once the sandbox is built. Returns a REACHABLE record for each decoy.
  std::vector<v1::Credential> Watch();
  // Yields what is pending, and returns how many records were lost. The sink is not called again.
  uint64_t Finish();

 private:
  class Watcher;
  std::unique_ptr<Watcher> watcher_;
};

}  // namespace evpack::harness
