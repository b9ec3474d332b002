#pragma once

#include <functional>

#include "harness/observers/tracer/tracer.h"
#include "harness/recorder/recorder.h"

namespace evpack::harness {

// The tracer as an observer. A runtime can host it if it starts the agent's first process itself.
class Tracing : public Observer {
 public:
  // Called on the tracer's thread, while a call that changes a file waits.
  using BeforeWrite = std::function<void(const v1::FileWrite&)>;

  Tracing(Recorder& recorder, BeforeWrite before_write);

  // For the runtime's tracer, which it then names.
  Tracer::Sink sink();
  void Use(Tracer& tracer) { tracer_ = &tracer; }

  void End() override;

 private:
  Recorder& recorder_;
  const SourceId source_;
  const BeforeWrite before_write_;
  Tracer* tracer_ = nullptr;
};

}  // namespace evpack::harness
