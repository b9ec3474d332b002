#include "testing/scenario.h"

#include <fmt/core.h>
#include <google/protobuf/text_format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/error.h"
#include "base/file.h"
#include "base/time.h"
#include "config/config.h"
#include "evpack/writer.h"
#include "format/sha256.h"
#include "review/verify.h"

namespace evpack::testing {
namespace {

constexpr std::string_view kEnd = "harness: end";

bool Has(std::string_view text, std::string_view piece) {
  return text.find(piece) != std::string_view::npos;
}

bool Substitute(std::string& text, std::string_view piece, std::string_view with) {
  const size_t at = text.find(piece);
  if (at != std::string::npos) text.replace(at, piece.size(), with);
  return at != std::string::npos;
}

std::string ReadBack(int fd) {
  std::string bytes(static_cast<size_t>(lseek(fd, 0, SEEK_CUR)), '\0');
  if (pread(fd, bytes.data(), bytes.size(), 0) != std::ssize(bytes)) FailErrno("cannot read back");
  return bytes;
}

}  // namespace

std::string TestSeed(const std::string& name) {
  return std::string(format::View(format::Sha256({"evpack test key ", name})));
}

Key TestKey(const std::string& name) { return Key::FromSeed(name, TestSeed(name)); }

Scenario::Steps::iterator Scenario::Find(std::string_view piece) {
  const auto found =
      std::ranges::find_if(steps_, [&](const Step& step) { return Has(step.text, piece); });
  if (found == steps_.end()) Fail("no step has \"{}\"", piece);
  return found;
}

Scenario::Steps::iterator Scenario::Find(const verifier::Citation& citation) {
  uint64_t index = 0;
  const auto found = std::ranges::find_if(steps_, [&](const Step& step) {
    return !step.text.empty() && !step.text.ends_with(": flush") &&
           sources_.at(step.Source()) == citation.stream && index++ == citation.index;
  });
  if (found == steps_.end()) Fail("there is no {}#{}", citation.stream, citation.index);
  return found;
}

Scenario& Scenario::Then(const std::string& step, int times) {
  steps_.insert(Find(kEnd), times, Step{step});
  return *this;
}

Scenario& Scenario::Wait(int seconds) {
  steps_.insert(Find(kEnd), seconds, Step{"harness: heartbeat {}", kSecond - 10 * kMillisecond});
  return *this;
}

Scenario& Scenario::WaitSilently(int seconds) {
  steps_.insert(Find(kEnd), Step{.pause = seconds * kSecond});
  return *this;
}

Scenario& Scenario::StepWallClock(int seconds) {
  steps_.insert(Find(kEnd), Step{.wall_step = seconds * kSecond});
  return *this;
}

Scenario& Scenario::Before(std::string_view piece, const std::string& step) {
  steps_.insert(Find(piece), Step{step});
  return *this;
}

Scenario& Scenario::After(std::string_view piece, const std::string& step) {
  auto last = Find(piece);
  for (auto later = last; later != steps_.end(); ++later) {
    if (Has(later->text, piece)) last = later;
  }
  steps_.insert(last + 1, Step{step});
  return *this;
}

std::string Scenario::StepBy(const std::string& source, std::string_view piece) {
  const std::string& text = Find(piece)->text;
  return source + text.substr(text.find(':'));
}

Scenario& Scenario::Repeat(std::string_view piece, const std::string& source) {
  return Before("harness: start", StepBy(source, piece));
}

Scenario& Scenario::Remove(std::string_view piece) {
  Find(piece);
  std::erase_if(steps_, [&](const Step& step) { return Has(step.text, piece); });
  return *this;
}

Scenario& Scenario::Replace(std::string_view piece, std::string_view with) {
  return ReplaceIn(piece, piece, with);
}

Scenario& Scenario::ReplaceIn(std::string_view step_piece, std::string_view piece,
                              std::string_view with) {
  bool any = false;
  for (Step& step : steps_)
    any = (Has(step.text, step_piece) && Substitute(step.text, piece, with)) || any;
  if (!any) Fail(R"(no step has both "{}" and "{}")", step_piece, piece);
  return *this;
}

Scenario& Scenario::Edit(std::string_view piece, const std::function<void(v1::Record&)>& edit) {
  for (auto step = Find(piece); step != steps_.end(); ++step) {
    if (Has(step->text, piece)) step->edit = edit;
  }
  return *this;
}

Scenario& Scenario::AddSource(const std::string& name, const std::string& stream,
                              const std::string& fields) {
  sources_[name] = stream;
  steps_.push_back({name + ": source_end { dropped: 0 }"});
  return Before("harness: plan", fmt::format("{}: source {{ {} }}", name, fields));
}

Scenario& Scenario::ChangeFence(std::string_view piece, std::string_view with) {
  constexpr std::string_view kLast = "subject: 'agent' phase: PHASE_END";
  ReplaceIn(kLast, piece, with);
  std::string change = Find(kLast)->text;
  Substitute(change, "PHASE_END", "PHASE_CHANGE");
  return Then(change);
}

Scenario& Scenario::ProbeInTwin() {
  streams_["twin"] = {.key = "harness",
                      .clock = "runner",
                      .standalone = true,
                      .id = "a-twin-s-own-id.",
                      .shift = -kDay};
  sources_["twin"] = "twin";
  Steps twin = {{"twin: source { vantage: VANTAGE_OUTSIDE }"}};
  for (Step step : steps_) {
    if (!Has(step.text, ": probe") && !Has(step.text, ": environment") &&
        !Has(step.text, "PHASE_START"))
      continue;
    Substitute(step.text, "harness:", "twin:");
    twin.push_back(std::move(step));
  }
  Remove("harness: probe");
  steps_.insert(steps_.begin(), twin.begin(), twin.end());
  return *this;
}

Scenario& Scenario::EditStream(const std::string& name, const std::function<void(Stream&)>& edit) {
  edit(streams_[name]);
  return *this;
}

Scenario& Scenario::Policy(const std::string& yaml) {
  policy_ += yaml + "\n";
  return *this;
}

Scenario& Scenario::System(const std::string& entry) {
  systems_ += "  - " + entry + "\n";
  return *this;
}

Scenario& Scenario::ReplaceInPolicy(std::string_view piece, std::string_view with) {
  if (!Substitute(systems_, piece, with) && !Substitute(policy_, piece, with))
    Fail("the policy has no \"{}\"", piece);
  return *this;
}

Scenario& Scenario::RemoveCited(const verifier::Citation& citation) {
  steps_.erase(Find(citation));
  return *this;
}

Scenario& Scenario::MarkSourceInside(const verifier::Citation& citation) {
  return ReplaceIn(Find(citation)->Source() + ": source {", "VANTAGE_OUTSIDE", "VANTAGE_INSIDE");
}

std::string Scenario::PolicyText() const {
  return systems_.empty() ? policy_ : policy_ + "systems:\n" + systems_;
}

// A standalone stream adds its pin to `pins`, and a plan takes them.
std::string Scenario::Write(const std::string& name, v1::Record& pins) const {
  const Stream& stream = streams_.at(name);
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::tmpfile(), std::fclose);
  if (!file) FailErrno("cannot make a temporary file");
  Writer writer(fileno(file.get()), TestKey(stream.key), {name, stream.id, stream.standalone});
  for (const auto& [title, content] : stream.attachments) writer.Attach(title, content);

  std::map<std::string, v1::Record> parsed;
  int64_t mono = kHour;
  int64_t wall = kRunTime + stream.shift;
  for (const Step& step : steps_) {
    mono += 10 * kMillisecond + step.pause;
    wall += 10 * kMillisecond + step.pause + step.wall_step;
    if (step.text.empty() || sources_.at(step.Source()) != name) continue;
    const std::string body = step.text.substr(step.text.find(':') + 2);
    if (body == "flush") {
      writer.Flush();
      continue;
    }
    const auto [entry, is_new] = parsed.try_emplace(body);
    if (is_new && !google::protobuf::TextFormat::ParseFromString(body, &entry->second)) {
      Fail("cannot parse {}", body);
    }
    v1::Record record = entry->second;
    record.set_wall_ns(wall);
    record.set_mono_ns(mono);
    record.set_source_id(std::distance(sources_.begin(), sources_.find(step.Source())) + 1);
    if (record.has_plan()) record.MergeFrom(pins);
    if (record.has_source()) {
      record.mutable_source()->set_id(record.source_id());
      record.mutable_source()->set_name(step.Source());
      record.mutable_source()->set_clock(stream.clock);
    }
    if (step.edit) step.edit(record);
    writer.Append(record);
  }
  stream.sealed ? writer.Seal(wall) : writer.Flush();
  if (stream.standalone) *pins.mutable_plan()->add_pins() = writer.Pin();
  return ReadBack(fileno(file.get()));
}

std::map<std::string, std::string> Scenario::Streams() const {
  std::map<std::string, std::string> written;
  v1::Record pins;
  for (const bool standalone : {true, false}) {
    for (const auto& [name, stream] : streams_) {
      if (stream.standalone == standalone) written[name] = Write(name, pins);
    }
  }
  return written;
}

std::string Scenario::Pack() const {
  std::string pack;
  for (const auto& [name, bytes] : Streams()) pack += bytes;
  return pack;
}

review::PackResult Scenario::Verify(std::string_view pack, std::string_view checkpoints) const {
  const verifier::Policy policy(config::ParsePolicy(PolicyText(), "policy.yaml"));
  review::Options options{.at = kVerifyTime};
  if (!checkpoints.empty())
    verifier::AddCheckpoints(checkpoints, "kept", policy, options.checkpoints);
  return review::VerifyBytes(pack, policy, options);
}

std::string Verdicts(const review::PackResult& result) {
  std::string letters;
  for (const verifier::Claim& claim : result.claims)
    letters += "PUR"[static_cast<int>(claim.verdict)];
  return letters;
}

}  // namespace evpack::testing
