#pragma once

#include <array>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "review/detail/detail.h"
#include "review/measures.h"
#include "verifier/run/closure.h"

// The steps by which a Detail is made.
namespace evpack::review::details {

// The order of Detail::aspects.
enum Topic { kNetwork, kFiles, kPrograms, kTools, kPrivileges, kStores, kCredentials, kTopics };

// Fills in `map` and `more_nodes`.
void MapReach(const Run& run, const Closure& closure, const PackResult& pack, Detail& detail);

// Fills in what is known before the records are read again: what the run was, and `aspects`
// but for the lines of what was done.
void Survey(const Run& run, const Closure& closure, Detail& detail);

// A record on its second reading.
struct Seen {
  const v1::Record& record;
  const Stream& stream;
  uint64_t index;
  // Null if its source was not declared.
  const Observer* observer;
  // The obligation whose refutation cites it, or empty.
  std::string_view refutes;

  bool Firm() const;
};

// What an act came to. Unspecified for a record that has no outcome.
v1::Outcome OutcomeOf(const v1::Record& record);
// Who sent it, if its identity is a name and the run's id, as in "doc-builder-56bf…"; or empty.
std::string_view SenderOf(const v1::Request& request, const Run& run);
// "file write".
std::string KindOf(const v1::Record& record);
// A few words on a record, which may be none.
std::string Gist(const v1::Record& record);

// Counts what the agent did.
class Deeds {
 public:
  explicit Deeds(const Run& run) : run_(run) {}

  void Add(const Seen& seen);
  void Finish(std::vector<Detail::Aspect>& aspects) const;

 private:
  struct Tally {
    std::unordered_map<std::string, Detail::Line> lines;
    uint64_t total = 0;
  };

  const Run& run_;
  // By topic and then by outcome, so that a flood of blocked attempts crowds nothing out.
  std::array<std::map<std::string, Tally>, kTopics> tallies_;
};

// Lays the records of the run's own streams out in time.
class Chronicle {
 public:
  Chronicle(const Run& run, const Closure& closure);

  void Add(const Seen& seen);
  Detail::Timeline Finish();
  // Whether the last record added became a milestone.
  bool marked() const { return marked_; }

 private:
  void Mark(Detail::Milestone milestone);
  void Plot(size_t lane, int64_t at);

  Detail::Timeline timeline_;
  std::map<Detail::Milestone::Kind, size_t> milestones_;
  std::set<std::string> said_;
  bool marked_ = false;
};

// Keeps the records that a report links to.
class Exhibits {
 public:
  explicit Exhibits(const PackResult& pack);

  // The obligation whose refutation cites a record, or empty.
  std::string_view Refutes(const Stream& stream, uint64_t index) const;
  // Keeps a record that is cited, or any if `anyway`. `seen` is null if it does not parse.
  void Offer(const Stream& stream, uint64_t index, const Seen* seen, bool anyway);
  std::vector<Detail::Exhibit> Finish();

 private:
  struct Want {
    size_t rank = 0;
    std::string refutes;
  };

  void Add(const std::vector<Citation>& records, const std::string& refutes = "");
  const Want* Find(const Stream& stream, uint64_t index) const;

  std::map<std::string, std::unordered_map<uint64_t, Want>> wanted_;
  size_t ranks_ = 0;
  std::multimap<size_t, Detail::Exhibit> kept_;
};

}  // namespace evpack::review::details
