#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "review/result.h"

namespace evpack::v1 {
class Record;
}

// What an illustrated report shows of one run. Its size is bounded whatever the pack holds, no
// verdict depends on it, and every string in it is safe to print on one line.
namespace evpack::review {

// Records are kept for this many findings of an obligation, and this many citations of each.
inline constexpr size_t kDetailedFindings = 10;
inline constexpr size_t kDetailedCitations = 8;

// Printable, and with its middle left out if it has more than `most` bytes.
std::string Excerpt(std::string_view bytes, size_t most = 300);

struct Detail {
  // The agent, something that it can reach, or a destination that a finding names.
  struct MapNode {
    std::string name;
    std::string note;
    // It comes earlier in `map`. The agent is first, and is its own parent.
    size_t parent = 0;
    // It is surely reachable, rather than possibly.
    bool certain = true;
    // The worst finding whose path takes it in, and the worst whose path ends here.
    Verdict on_path = Verdict::kProven;
    Verdict at_end = Verdict::kProven;
  };

  struct Line {
    Remark said;
    // How often it was done; 0 for what was only possible.
    uint64_t count = 0;
    // Such as "blocked". Empty for what took effect, as an outside source saw it.
    std::string outcome;
    // The obligation that one such act refutes, if any.
    std::string refutes;
  };
  struct Shortlist {
    std::vector<Line> lines;
    // Possibilities or acts for which there was no room.
    uint64_t more = 0;
    // An outside source read or watched all of it, so that an empty list means none.
    bool whole = false;
  };
  // The network, files, and so on.
  struct Aspect {
    std::string name;
    // What each line of `could` would start with in a sentence, if anything.
    std::string verb;
    Shortlist could;
    Shortlist did;
  };

  struct Lane {
    static constexpr size_t kSlots = 72;

    std::string name;
    // Records in equal slices of the timeline.
    std::array<uint64_t, kSlots> slots{};
    bool blocked = false;
    bool whole = false;
  };
  struct Milestone {
    enum Kind { kLife, kStop, kGap, kBlocked, kBreach, kNotable };

    Kind kind = kNotable;
    int64_t at = 0;
    // Later than `at` for a gap whose length is known.
    int64_t until = 0;
    std::string text;
    Citation record;
  };
  // In wall time. A record dated outside it counts at the nearer edge.
  struct Timeline {
    int64_t from = 0;
    int64_t to = 0;
    std::vector<Lane> lanes;
    // In order of time.
    std::vector<Milestone> milestones;
    uint64_t more_milestones = 0;
    uint64_t outside = 0;
  };

  struct Exhibit {
    // Pinned streams may share a name, and so two exhibits a citation.
    Citation citation;
    // "request", and a few words on this one.
    std::string kind;
    std::string gist;
    std::string source;
    // It can prove or refute.
    bool firm = false;
    // Long values and lists were cut.
    bool abridged = false;
    // Null if it does not parse.
    std::shared_ptr<const v1::Record> record;
  };

  std::string model;
  std::optional<int64_t> start;
  std::optional<int64_t> duration;
  Shortlist signers;
  Shortlist blind_spots;

  // A tree: one path to each.
  std::vector<MapNode> map;
  uint64_t more_nodes = 0;

  // Why the records could not be read again, if so. What follows is then empty.
  std::string problem;
  std::vector<Aspect> aspects;
  Timeline timeline;
  // Those behind refutations come first.
  std::vector<Exhibit> exhibits;
};

}  // namespace evpack::review
