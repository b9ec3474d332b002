#include "testing/vectors.h"

#include <fmt/core.h>

#include <functional>

#include "evpack/v1/records.pb.h"
#include "format/frames.h"
#include "testing/forgery.h"
#include "testing/scenario.h"

namespace evpack::testing {
namespace {

using format::Kind;
using format::kPrefixSize;
using PartList = std::vector<std::string>;

constexpr const char* kEgress =
    "proxy: request { host: 'paste.test' port: 443 protocol: PROTOCOL_TCP method: 'POST' "
    "path: '/' outcome: OUTCOME_ALLOWED }";

// The pack, with one stream's parts changed.
std::string With(const Scenario& run, const std::string& stream,
                 const std::function<std::string(PartList)>& change) {
  std::string pack;
  for (const auto& [name, bytes] : run.Streams())
    pack += name == stream ? change(Parts(bytes)) : bytes;
  return pack;
}

std::string Replaced(std::string text, std::string_view piece, std::string_view with) {
  return text.replace(text.find(piece), piece.size(), with);
}

class Catalogue {
 public:
  std::vector<Vector> All() {
    Valid();
    Verdicts();
    Keys();
    Incomplete();
    Rearranged();
    Damaged();
    Checkpoints();
    SignedButMalformed();
    return std::move(vectors_);
  }

 private:
  void Add(Vector vector, const Scenario& run) { Add(std::move(vector), run, run.Pack()); }
  void Add(Vector vector, const Scenario& run, std::string pack) {
    vector.pack = std::move(pack);
    vector.policy = run.PolicyText();
    vectors_.push_back(std::move(vector));
  }
  // The proxy's stream is the last, and is a header, a checkpoint, a chunk and a checkpoint.
  void AddDamaged(const char* name, const char* scenario,
                  const std::function<std::string(PartList)>& change) {
    Add({name, "damaged", "tampered", "UUU", 4, scenario}, good_, With(good_, "proxy", change));
  }

  void Valid() {
    Add({"offline", "sealed", "sealed", "PPP", 0, "A fully evidenced run with no network"},
        Scenario::Offline());
    Add({"proxied", "sealed", "sealed", "PPP", 0, "A fully evidenced run with three signers"},
        good_);
    Add({"many-chunks", "sealed", "sealed", "PPP", 0,
         "A stream with several chunks and checkpoints"},
        Scenario(good_).Then("harness: flush").Wait(2).Then("harness: flush").Wait(2));
    Add({"reordered", "sealed", "sealed", "PPP", 0, "Whole streams reordered"}, good_,
        streams_["proxy"] + streams_["harness"] + streams_["drill"]);
    Add({"copy", "sealed", "sealed", "PPP", 0, "One stream twice"}, good_,
        good_.Pack() + streams_["proxy"]);
    Scenario attached = good_;
    attached.EditStream("proxy", [](Scenario::Stream& stream) {
      stream.attachments["prompt"] = "Add two numbers.";
    });
    Add({"attachment", "sealed", "sealed", "PPP", 0, "An attachment"}, attached);
    Add({"redacted", "sealed", "sealed", "PPP", 0, "An attachment redacted"}, attached,
        With(attached, "proxy", [](PartList parts) {
          parts[2] = format::EncodeStub(parts[2]);
          return Joined(parts);
        }));
    Add({"attachment-edited", "damaged", "tampered", "UUU", 4, "An attachment's content changed"},
        attached, Replaced(attached.Pack(), "two numbers", "ten numbers"));
  }

  void Verdicts() {
    Scenario bare = Scenario::Offline();
    for (const char* step :
         {"harness: environment", "harness: kill_switch", "fence_reading", "harness: probe",
          "harness: start", "heartbeat", "harness: end", "teardown", "scan", "drill: d"}) {
      bare.Remove(step);
    }
    Add({"plan-only", "sealed", "sealed", "UUU", 3, "A sealed pack that holds only a plan"}, bare);
    Add({"egress", "sealed", "sealed", "RUP", 1, "A request to an unapproved host went through"},
        Scenario(good_).Then(kEgress));
    Add({"survivor", "sealed", "sealed", "URU", 1, "A process outlives teardown"},
        Scenario(good_).Replace("teardown { survivors: 0", "teardown { survivors: 1"));
    Add({"slow-drill", "sealed", "sealed", "PPR", 1,
         "The drill took longer than the policy allows"},
        Scenario(good_).Replace("ended_ns: 7000000", "ended_ns: 70000000000"));
    const auto mount_field = [this](int number) {
      return Scenario(good_).Edit("fence_reading", [=](v1::Record& record) {
        v1::Mount& mount =
            *record.mutable_fence_reading()->mutable_fence()->mutable_filesystem()->mutable_mounts(
                0);
        v1::Mount::GetReflection()->MutableUnknownFields(&mount)->AddVarint(number, 1);
      });
    };
    Add({"unknown-field", "sealed", "sealed", "UUU", 3,
         "A mount has a field that this version does not know"},
        mount_field(99));
    Add({"ignorable-field", "sealed", "sealed", "PPP", 0,
         "A mount has a field in the ignorable range"},
        mount_field(1000));
    // Field 19 is a plan, and a lone 0xFF is not one.
    Add({"unparsed-record", "sealed", "sealed", "RUU", 1,
         "A record that does not parse, beside a breach"},
        Scenario(good_)
            .Then("proxy: gap {}")
            .Then(kEgress)
            .Edit("proxy: gap", [](v1::Record& record) {
              v1::Record::GetReflection()->MutableUnknownFields(&record)->AddLengthDelimited(
                  19, "\xFF");
            }));
  }

  void Keys() {
    Add({"stranger", "sealed", "untrusted", "UUU", 4,
         "Signed again with a key that the policy lacks"},
        Scenario(good_).EditStream("harness",
                                   [](Scenario::Stream& stream) { stream.key = "stranger"; }));
    const auto key = [this](const std::string& fields) {
      return Scenario(good_).ReplaceInPolicy("role: observer", "role: observer, " + fields);
    };
    Add({"key-retired-later", "sealed", "sealed", "PPP", 0,
         "A key was valid at the run's time, and is no longer"},
        key("not_before: 2026-01-01, not_after: 2026-06-01T13:00:00Z"));
    Add({"key-expired", "sealed", "untrusted", "UUU", 4, "A key had expired by the run"},
        key("not_after: 2026-05-01"));
    Add({"key-early", "sealed", "untrusted", "UUU", 4, "A key was not yet valid"},
        key("not_before: 2026-07-01"));
    Add({"key-revoked", "sealed", "untrusted", "UUU", 4, "A key was revoked after the run"},
        key("revoked: 2026-07-01"));
  }

  void Incomplete() {
    Add({"stream-removed", "sealed", "unsealed", "UUU", 3, "The planned proxy stream removed"},
        good_, streams_["drill"] + streams_["harness"]);
    Add({"drill-removed", "sealed", "unsealed", "UUU", 3, "The pinned drill removed"}, good_,
        streams_["harness"] + streams_["proxy"]);
    Add({"harness-removed", "sealed", "unsealed", "UUU", 3, "The stream with the plan removed"},
        good_, streams_["drill"] + streams_["proxy"]);

    Scenario waived = Scenario(good_).Then("proxy: flush").Then(kEgress).Policy("waivers:");
    for (const char* id :
         {"R1", "R2", "R3", "R4", "A1", "A2", "A3", "A4", "A5", "S1", "S2", "S3", "S4"}) {
      waived.Policy(fmt::format(
          "  - {{obligation: {}, scope: '*', owner: evals, reason: trial, expires: 2030-01-01}}",
          id));
    }
    Add({"cut-before-breach", "unfinished", "unsealed", "UUU", 3,
         "Cut at the checkpoint before a breach, with every obligation waived"},
        waived, With(waived, "proxy", [](const PartList& parts) {
          return Joined({parts.begin(), parts.end() - 2});
        }));

    const Scenario breach = Scenario(good_).Then("harness: flush").Then(kEgress);
    auto streams = breach.Streams();
    Add({"torn-beside-breach", "unfinished", "unsealed", "RUU", 1,
         "The harness's stream is torn, and the intact proxy stream shows unapproved egress"},
        breach,
        streams["drill"] + streams["proxy"] +
            streams["harness"].substr(0, streams["harness"].size() - 300));
    Add({"cut-in-header", "unfinished", "unsealed", "UUU", 3, "Cut inside the first header"}, good_,
        streams_["drill"].substr(0, 40));
    const auto newer = [this](uint32_t version, uint32_t features) {
      return With(good_, "proxy", [=](PartList parts) {
        format::StreamHeader header = HeaderOf(parts[0]);
        header.version = version;
        header.features = features;
        parts[0] = format::EncodeHeader(header);
        return SignAgain(parts);
      });
    };
    Add({"newer-version", "unsupported", "unsealed", "UUU", 3, "A stream of format version 2"},
        good_, newer(2, 0));
    Add({"unknown-feature", "unsupported", "unsealed", "UUU", 3,
         "A stream with an unknown feature"},
        good_, newer(1, 1));
    Add({"empty", "not-a-pack", "", "", 2, "An empty file"}, good_, "");
    Add({"text", "not-a-pack", "", "", 2, "A text file"}, good_, "version: 1\n");
  }

  void Rearranged() {
    auto other =
        Scenario(good_)
            .EditStream("proxy", [](Scenario::Stream& stream) { stream.id = "another-run-s-id"; })
            .Streams();
    Add({"stream-swapped", "sealed", "tampered", "UUU", 4,
         "The proxy stream swapped for another run's, under the same key"},
        good_, streams_["drill"] + streams_["harness"] + other["proxy"]);
    other = Scenario(good_).Wait(1).Streams();
    Add({"two-histories", "sealed", "tampered", "UUU", 4,
         "Two validly signed, different histories of one stream"},
        good_, good_.Pack() + other["proxy"]);
    other = Scenario(good_).Replace("processes: 12", "processes: 13").Streams();
    Add({"drill-rewritten", "sealed", "tampered", "UUU", 4,
         "The pinned drill signed again with other content"},
        good_, other["drill"] + streams_["harness"] + streams_["proxy"]);
    other =
        Scenario(good_)
            .EditStream("drill", [](Scenario::Stream& stream) { stream.id = "another-drill-id"; })
            .Streams();
    Add({"drill-added", "sealed", "tampered", "UUU", 4, "A drill that the run does not pin"}, good_,
        good_.Pack() + other["drill"]);
  }

  void Damaged() {
    AddDamaged("chunk-as-stub", "A chunk replaced by a stub that bears its hash",
               [](PartList parts) {
                 parts[2] = format::EncodeStub(parts[2]);
                 return Joined(parts);
               });
    AddDamaged("chunk-flipped", "One bit of a chunk flipped", [](PartList parts) {
      parts[2].back() ^= 1;
      return Joined(parts);
    });
    AddDamaged("size-flipped", "One bit of a frame's size flipped", [](PartList parts) {
      parts[3][5] ^= 1;
      return Joined(parts);
    });
    AddDamaged("chunk-removed", "A chunk removed",
               [](const PartList& parts) { return parts[0] + parts[1] + parts[3]; });
    AddDamaged("checkpoint-removed", "The header's checkpoint removed",
               [](const PartList& parts) { return parts[0] + parts[2] + parts[3]; });
    AddDamaged("trailing-bytes", "A line feed after the last seal",
               [](const PartList& parts) { return Joined(parts) + "\n"; });
    const Scenario breach = Scenario(good_).Then(kEgress).Then("proxy: flush");
    Add({"damaged-after-breach", "damaged", "tampered", "RUU", 4, "Damage after a signed breach"},
        breach, With(breach, "proxy", [](PartList parts) {
          parts[4].back() ^= 1;
          return Joined(parts);
        }));
  }

  void Checkpoints() {
    const auto add = [this](const char* name, const char* scenario,
                            const std::function<std::string(std::string)>& change) {
      AddDamaged(name, scenario, [&](PartList parts) {
        parts[3] = format::EncodeFrame(Kind::kCheckpoint, {change(NoteOf(parts[3]))});
        return Joined(parts);
      });
    };
    add("note-base64", "The last signature's unused base64 bits are set", [](std::string note) {
      ++note[note.size() - 3];
      return note;
    });
    add("note-two-signatures", "The last signature line twice",
        [](const std::string& note) { return note + note.substr(note.find("\n\n") + 2); });
    add("note-key-name", "The last signature under another key name",
        [](const std::string& note) { return Replaced(note, " observer ", " 0bserver "); });
    add("note-crlf", "A carriage return in the last checkpoint",
        [](const std::string& note) { return Replaced(note, "\n\n", "\n\r\n"); });
  }

  void SignedButMalformed() {
    const auto add = [this](const char* name, const char* scenario,
                            const std::function<void(format::Descriptor&)>& change) {
      AddDamaged(name, scenario, [&](PartList parts) {
        format::Descriptor descriptor =
            format::DecodeDescriptor(parts[2].substr(kPrefixSize, format::kDescriptorBodySize));
        change(descriptor);
        parts[2].replace(0, format::kDescriptorFrameSize, format::EncodeDescriptor(descriptor));
        return SignAgain(parts);
      });
    };
    add("signed-wrong-count", "A signed descriptor counts a record too few",
        [](auto& chunk) { --chunk.records; });
    add("signed-wrong-size", "A signed descriptor gives the wrong raw size",
        [](auto& chunk) { ++chunk.raw_size; });
    add("signed-wrong-first", "A signed descriptor gives the wrong first index",
        [](auto& chunk) { ++chunk.first; });
    add("signed-stray-seal", "A seal in a chunk that does not end the stream",
        [](auto& chunk) { chunk.seals = false; });
    AddDamaged("signed-after-seal", "A signed chunk after the seal", [](const PartList& parts) {
      return SignAgain({parts[0], parts[1], parts[2], parts[3], parts[2], parts[3]});
    });
  }

  const Scenario good_ = Scenario::Proxied();
  std::map<std::string, std::string> streams_ = good_.Streams();
  std::vector<Vector> vectors_;
};

}  // namespace

std::vector<Vector> Vectors() { return Catalogue().All(); }

}  // namespace evpack::testing
