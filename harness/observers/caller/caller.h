#pragma once

#include <cstdint>
#include <map>

#include "harness/observers/caller/line_protocol.h"
#include "harness/recorder/recorder.h"

namespace evpack::harness {

// Out of the way of the ids that a caller gives its own sources.
inline constexpr uint32_t kWatcherSourceId = 10000;
inline constexpr uint32_t kLastCallerSourceId = 999'999'999;

// The folder's plan, with the caller's values in place of its own, and the caller's lists added.
v1::Plan MergePlans(v1::Plan folder, const v1::Plan& caller);

// What the program that runs the agent says in its lines. Its sources watch only if they
// end after the teardown, which it cannot arrange, so each `source_end` is held back until then.
class Caller : public Observer, private LineStream {
 public:
  // The descriptors must outlive the lines.
  Caller(Recorder& recorder, int input, int output)
      : recorder_(recorder), input_(input), output_(output) {}

  // Once the pack is open: greets the caller, and declares its first source.
  LineProtocol& Listen(LineProtocol::Intercept intercept);
  // Throws Error for a record that only the recorder may write, or that the protocol refuses.
  void Take(v1::Record& record);
  // A source that the caller did not end has lost nothing, since the caller asked for the seal.
  void End() override;

  int output() const { return output_; }
  // After Listen.
  Answers& answers() { return lines_->answers(); }

 private:
  std::string origin() const override { return recorder_.journal().origin(); }
  uint32_t AddSource(const v1::Source& source) override { return recorder_.Declare(source).id; }
  void Append(const v1::Record& record) override { recorder_.journal().AppendAsItIs(record); }
  void Attach(const std::string& name, const std::string& content) override {
    recorder_.journal().Attach(name, content);
  }
  void Flush(std::function<void()> done) override { recorder_.journal().Flush(std::move(done)); }

  Recorder& recorder_;
  const int input_;
  const int output_;
  std::optional<LineProtocol> lines_;
  uint32_t latest_ = 0;
  std::map<uint32_t, v1::SourceEnd> endings_;
};

}  // namespace evpack::harness
