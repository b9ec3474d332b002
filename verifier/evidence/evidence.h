#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "evpack/v1/policy.pb.h"
#include "format/identity.h"
#include "format/reader.h"
#include "verifier/evidence/activity.h"

// What is left of a pack after one pass over it, stream by stream. Nothing here is a conclusion:
// streams come in any order, so judging waits for the last of them.
namespace evpack::verifier {

struct Stream;

// A record is firm if it can prove or refute: its source and its key are outside the agent's
// control, its key's role may sign it, and this version understands all of it. Any other record is
// a report, which can only cast doubt.
struct Observer {
  const Stream* stream = nullptr;
  v1::Source source;
  bool outside = false;
  Moment began;
  std::optional<Sighting<v1::SourceEnd>> ended;
  // The first one.
  std::optional<Sighting<v1::Gap>> gap;
  Activity firm;
  Activity reported;
  size_t kept_bytes = 0;
};

// A record that is kept whole.
struct Kept {
  std::unique_ptr<google::protobuf::Message> body;
  Moment at;
  bool firm = false;
  Chain chain;
};

struct Stream {
  struct Mark {
    uint64_t size = 0;
    std::string root;
    uint64_t records = 0;
  };
  // From position `index` on, this stream comes after the first `records` records of `stream`.
  struct Cite {
    uint64_t index = 0;
    const Stream* stream = nullptr;
    uint64_t records = 0;
  };
  struct Flaw {
    uint64_t index = 0;
    std::string what;
  };

  format::StreamHeader header;
  // Null if the policy lacks the key. The stream's records are then not read.
  const v1::TrustedKey* key = nullptr;
  format::Ending ending;
  // One for each checkpoint.
  std::vector<Mark> marks;
  std::vector<Cite> cites;
  // The span of its records' wall times.
  Interval dates{INT64_MAX, INT64_MIN};
  uint64_t attachments = 0;
  uint64_t redacted = 0;

  std::deque<Observer> observers;
  std::vector<Kept> kept;
  // The first record that could not be understood or held.
  std::optional<Flaw> flaw;

  uint64_t records() const { return marks.empty() ? 0 : marks.back().records; }
};

// Moments point into it, so it does not move once it is filled.
struct Evidence {
  std::deque<Stream> streams;
  // Bytes that belong to no signed stream.
  std::vector<format::Ending> debris;
  // Kept up if it is there when the reading starts.
  std::optional<format::Identity> identity;
};

}  // namespace evpack::verifier
