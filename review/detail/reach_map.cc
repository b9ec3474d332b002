// The tree of what the agent could reach, with the paths of the findings marked on it.
#include <algorithm>

#include "base/text.h"
#include "review/detail/parts.h"
#include "verifier/run/strays.h"

namespace evpack::review::details {
namespace {

constexpr size_t kMostMapNodes = 24;
constexpr size_t kLongestWay = 7;

using Way = std::vector<std::string>;

std::string RoleOf(const Closure& closure, const Node& node) {
  if (node.in_sandbox) return closure.no_code ? "runs no code" : "in the sandbox";
  if (!node.is_system) return "enforces a fence";
  const std::string standing = node.system != nullptr && !node.borrowed ? "approved"
                               : closure.owned.contains(node.name)      ? "the sandbox's own"
                                                                        : "not in the policy";
  return standing + (node.on_host ? ", on the host" : node.runs_code ? ", runs code" : "");
}

// The node whose exit a source watches; failing that, the agent.
const Node& WatchedBy(const Closure& closure, const Observer& observer) {
  const std::string& subject = observer.subject;
  for (const Leg& leg : closure.legs) {
    const Node& from = closure.nodes[leg.from];
    if (leg.exit != nullptr && (leg.exit->name() == subject || from.name == subject)) return from;
  }
  return closure.agent();
}

class Mapper {
 public:
  Mapper(const Run& run, const Closure& closure, Detail& detail)
      : run_(run), closure_(closure), detail_(detail) {
    for (const Node& node : closure.nodes) nodes_[Printable(node.name)] = &node;
    detail.map = {{.name = kAgent, .note = RoleOf(closure, closure.agent())}};
  }

  // The worst go first, so that the limit never hides them behind what is approved. They do not get
  // all of the room, or an agent could crowd a path out by calling many hosts.
  void Map(const Claim& reach) {
    room_ = kMostMapNodes / 3;
    MarkTraffic();
    room_ = 2 * kMostMapNodes / 3;
    MarkFindings(reach, Verdict::kRefuted);
    room_ = kMostMapNodes;
    for (const Draft& hole : closure_.holes) {
      Way way = Shown(hole.path.empty() ? Way{kAgent} : hole.path);
      way.emplace_back("anything");
      Mark(way, Verdict::kUnproven, "nothing bounds it");
    }
    MarkFindings(reach, Verdict::kUnproven);
    for (const Node& node : closure_.nodes) Mark(Shown(node.path), Verdict::kProven, "");
    detail_.more_nodes = left_out_.size();
  }

 private:
  static Way Shown(Way way) {
    for (std::string& name : way) name = Printable(name);
    return way;
  }

  void MarkTraffic() {
    for (const View& view : run_.views()) {
      for (const Traffic& traffic : view.activity.traffic) {
        if (!traffic.surely_unapproved || !MayHavePassed(view, traffic)) continue;
        v1::Request request = traffic.unapproved->body;
        if (request.outcome() != v1::OUTCOME_ALLOWED) continue;
        request.clear_method();
        request.clear_path();
        const Node* sender = closure_.Find(std::string(SenderOf(request, run_)));
        Way way = (sender != nullptr ? *sender : WatchedBy(closure_, view.observer)).path;
        way.push_back(Describe(request));
        Mark(Shown(way), view.firm ? Verdict::kRefuted : Verdict::kUnproven,
             view.firm ? "reached, not approved" : "reported, not approved");
      }
    }
  }

  void MarkFindings(const Claim& reach, Verdict verdict) {
    for (const Obligation& obligation : reach.obligations) {
      for (const Finding& finding : obligation.findings) {
        if (finding.verdict != verdict || finding.path.empty()) continue;
        if (verdict == Verdict::kUnproven && EndsAtHole(finding.path)) continue;
        Mark(finding.path, verdict,
             verdict == Verdict::kRefuted ? "not approved" : "in doubt: see " + obligation.id);
      }
    }
  }

  bool EndsAtHole(const Way& way) const {
    return std::ranges::any_of(closure_.holes, [&](const Draft& hole) {
      return !hole.path.empty() && Printable(hole.path.back()) == way.back();
    });
  }

  // `way` starts at the agent. `note` is for its end, if that is no node.
  void Mark(Way way, Verdict verdict, const std::string& note) {
    if (way.size() > kLongestWay) {
      if (verdict == Verdict::kProven) return LeaveOut(way.back());
      const size_t cut = way.size() - kLongestWay + 1;
      way.erase(way.begin() + 3, way.begin() + 2 + static_cast<ptrdiff_t>(cut));
      way[2] = Count(cut, "more relay");
    }
    // A path is drawn whole or not at all.
    size_t known = 1;
    std::vector<size_t> steps = {0};
    for (; known < way.size() && index_.contains({steps.back(), way[known]}); ++known)
      steps.push_back(index_.at({steps.back(), way[known]}));
    if (detail_.map.size() + way.size() - known > room_) return LeaveOut(way.back());
    for (; known < way.size(); ++known)
      steps.push_back(Add(steps.back(), way[known], known + 1 == way.size() ? note : "", verdict));

    for (const size_t step : steps)
      detail_.map[step].on_path = std::max(detail_.map[step].on_path, verdict);
    Verdict& at_end = detail_.map[steps.back()].at_end;
    at_end = std::max(at_end, verdict);
  }

  size_t Add(size_t parent, const std::string& name, const std::string& note, Verdict verdict) {
    Detail::MapNode added{Excerpt(name, 200), note, parent, verdict == Verdict::kRefuted};
    // The agent may give a host the name of an approved system.
    const auto found = nodes_.find(name);
    if (found != nodes_.end() && (note.empty() || verdict != Verdict::kRefuted)) {
      added.note = RoleOf(closure_, *found->second);
      added.certain = found->second->certain;
    }
    detail_.map.push_back(std::move(added));
    left_out_.erase(std::hash<std::string>()(name));
    return index_[{parent, name}] = detail_.map.size() - 1;
  }

  void LeaveOut(const std::string& name) { left_out_.insert(std::hash<std::string>()(name)); }

  const Run& run_;
  const Closure& closure_;
  Detail& detail_;
  std::map<std::string, const Node*> nodes_;
  // By parent and name.
  std::map<std::pair<size_t, std::string>, size_t> index_;
  size_t room_ = 0;
  // The hashes of their names.
  std::set<size_t> left_out_;
};

}  // namespace

void MapReach(const Run& run, const Closure& closure, const PackResult& pack, Detail& detail) {
  if (!pack.claims.empty()) Mapper(run, closure, detail).Map(pack.claims.front());
}

}  // namespace evpack::review::details
