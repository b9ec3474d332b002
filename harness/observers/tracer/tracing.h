#pragma once

#include <functional>

#include "harness/observers/tracer/tracer.h"
#include "harness/recorder/recorder.h"

namespace evpack::harness {

// The tracer as an observer. A runtime can host it if it starts the agent's first process itself.
class Tracing : public Observer {
 public:
  // `before_write` is called on the tracer's thread, while a call that changes a file waits.
  Tracing(Recorder& recorder, std::function<void()> before_write);

  // For the runtime's tracer, which it then names.
  Tracer::Sink sink();
  void Use(Tracer& tracer) { tracer_ = &tracer; }

  void End() override;

 private:
  Recorder& recorder_;
  const SourceId source_;
  const std::function<void()> before_write_;
  Tracer* tracer_ = nullptr;
};

}  // namespace evpack::harness
