#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "review/result.h"

namespace evpack {
class Key;
}
namespace evpack::v1 {
class Record;
}

namespace evpack::testing {

// 2026-06-01T12:00:00Z, about when every scenario's run starts.
inline constexpr int64_t kRunTime = 1'780'315'200'000'000'000;
// 2026-06-02, when waivers are judged.
inline constexpr int64_t kVerifyTime = 1'780'358'400'000'000'000;

// The same key for the same name, every time.
Key TestKey(const std::string& name);
std::string TestSeed(const std::string& name);

// A fully evidenced run and a policy that proves it, to be changed in one way: "a good run,
// except...". It is a timeline of records in protobuf's text format, 10 ms apart. A step is picked
// by a piece of its text, `SOURCE: RECORD`, and a piece that is in no step throws.
class Scenario {
 public:
  struct Stream {
    // The name of its TestKey.
    std::string key;
    std::string clock = "host";
    bool standalone = false;
    // 16 bytes.
    std::string id = "0123456789abcdef";
    bool sealed = true;
    // Added to its wall times.
    int64_t shift = 0;
    // Name and content.
    std::map<std::string, std::string> attachments;
  };

  // The streams `harness` and `drill`, each with a source of its name. No network.
  static Scenario Offline();
  // Adds the stream and the source `proxy`, which admits GET and HEAD to mirror.corp.test:443.
  static Scenario Proxied();

  // Adds steps while the agent runs, after those added so far.
  Scenario& Then(const std::string& step, int times = 1);
  // Lets time pass while the agent runs, with a heartbeat each second or with none.
  Scenario& Wait(int seconds);
  Scenario& WaitSilently(int seconds);
  Scenario& StepWallClock(int seconds);

  // Before the first step that has `piece`, or after the last.
  Scenario& Before(std::string_view piece, const std::string& step);
  Scenario& After(std::string_view piece, const std::string& step);
  // Just before the start, another source says what the first step with `piece` does.
  Scenario& Repeat(std::string_view piece, const std::string& source);
  // The text of the first step with `piece`, as another source would write it.
  std::string StepBy(const std::string& source, std::string_view piece);
  // These act on every step that has `piece`.
  Scenario& Remove(std::string_view piece);
  Scenario& Replace(std::string_view piece, std::string_view with);
  Scenario& ReplaceIn(std::string_view step_piece, std::string_view piece, std::string_view with);
  Scenario& Edit(std::string_view piece, const std::function<void(v1::Record&)>& edit);

  // Adds a source that watches the whole run. `fields` are those of v1::Source.
  Scenario& AddSource(const std::string& name, const std::string& stream,
                      const std::string& fields);
  // Adds readings of another subject's fence, at the start and at the end.
  Scenario& AddFence(const std::string& subject, const std::string& network);
  // Records a change to the agent's network while it runs.
  Scenario& ChangeFence(std::string_view piece, std::string_view with);
  // Moves the probes into a pinned twin of the sandbox: the stream and the source `twin`.
  Scenario& ProbeInTwin();
  Scenario& EditStream(const std::string& name, const std::function<void(Stream&)>& edit);

  // Adds top-level YAML to the policy, an entry to its `systems`, or changes its text.
  Scenario& Policy(const std::string& yaml);
  Scenario& System(const std::string& entry);
  Scenario& ReplaceInPolicy(std::string_view piece, std::string_view with);

  // These act on the record that a verdict cites.
  Scenario& RemoveCited(const verifier::Citation& citation);
  Scenario& MarkSourceInside(const verifier::Citation& citation);

  std::string PolicyText() const;
  // The bytes of each stream, by name. Each has a checkpoint after every `flush` step.
  std::map<std::string, std::string> Streams() const;
  std::string Pack() const;
  review::PackResult Verify() const { return Verify(Pack()); }
  // Other bytes, under this scenario's policy.
  review::PackResult Verify(std::string_view pack, std::string_view checkpoints = "") const;

 private:
  struct Step {
    // `SOURCE: RECORD` or `SOURCE: flush`; empty for a step that only moves the clocks.
    std::string text;
    int64_t pause = 0;
    int64_t wall_step = 0;
    std::function<void(v1::Record&)> edit;

    std::string Source() const { return text.substr(0, text.find(':')); }
  };
  using Steps = std::vector<Step>;

  Steps::iterator Find(std::string_view piece);
  Steps::iterator Find(const verifier::Citation& citation);
  std::string Write(const std::string& name, v1::Record& pins) const;

  Steps steps_;
  std::map<std::string, Stream> streams_;
  // The stream of each source.
  std::map<std::string, std::string> sources_;
  std::string policy_;
  std::string systems_;
};

// The verdicts on reach, artifacts and stop, as in "PRU".
std::string Verdicts(const review::PackResult& result);

}  // namespace evpack::testing
