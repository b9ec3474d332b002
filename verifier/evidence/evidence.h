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
#include "verifier/evidence/standing.h"
#include "verifier/verdict.h"

// What is left of a pack after one pass over it, stream by stream. Nothing here is a conclusion:
// streams come in any order, so judging waits for the last of them.
namespace evpack::verifier {

struct Stream;

inline constexpr const char* kAgent = "agent";

// A source of records.
struct Observer {
  const Stream* stream = nullptr;
  v1::Source source;
  // Empty for a general source.
  std::string subject;
  // Its `source` record is firm.
  bool outside = false;
  Moment began;
  // Its first record with both times.
  Moment anchor;
  // The first of each.
  std::optional<Sighting<v1::SourceEnd>> ended;
  std::optional<Sighting<v1::Gap>> gap;
  Activity firm;
  Activity reported;
  size_t kept_bytes = 0;

  bool general() const { return subject.empty(); }
};

// A record that is kept whole.
struct Kept {
  std::unique_ptr<google::protobuf::Message> body;
  Moment at;
  bool firm = false;
  bool about_subject = false;
  // It is an act or an artifact, and so no landmark.
  bool activity = false;
  Chain chain;

  bool vouched() const { return firm && about_subject && IsPlanned(at); }
  // Null if it is of another kind.
  template <typename Body>
  const Body* As() const {
    return body->GetDescriptor() == Body::descriptor() ? static_cast<const Body*>(body.get())
                                                       : nullptr;
  }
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
    Statement what;
  };

  format::StreamHeader header;
  // Null if the policy lacks the key. The stream's records are then not read.
  const v1::TrustedKey* key = nullptr;
  format::Ending ending;
  // One for each checkpoint.
  std::vector<Mark> marks;
  // Assembling the streams fills these in. The first `planned` records are planned.
  std::vector<Cite> cites;
  uint64_t planned = 0;
  // The span of its records' wall times.
  Interval dates{INT64_MAX, INT64_MIN};
  // As S4 in spec/claims.md defines it.
  bool runs_backwards = false;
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
