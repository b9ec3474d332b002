#include "rules/diagram.h"

#include <algorithm>
#include <functional>
#include <unordered_map>
#include <utility>

#include "base/error.h"

namespace evpack::rules {
namespace {

using Key = std::shared_ptr<const std::string>;

// Nodes of up to this many steps are compared by content, so that the `443` of ten thousand rules
// is combined once. Larger ones are compared by identity, which can only cost sharing.
constexpr size_t kSmallNode = 8;
constexpr int64_t kCreditPerOperation = 256;
constexpr int64_t kCreditPerStep = 16;
// A node and its entry in the memo take about as much memory as this many steps.
constexpr int64_t kCostOfNode = 4;

const Key& FirstKey() { return Whole()->steps[0].start; }

size_t Mix(size_t hash, size_t more) { return (hash ^ more ^ (hash >> 15)) * 0x9e3779b1U; }

bool Same(const Node* a, const Node* b) {
  if (a == b) return true;
  if (!a || !b || a->hash != b->hash || a->steps.size() > kSmallNode) return false;
  return std::ranges::equal(a->steps, b->steps, [](const Step& x, const Step& y) {
    return *x.start == *y.start && Same(x.rest.get(), y.rest.get());
  });
}

void Append(std::vector<Step>& steps, const Key& start, Diagram rest) {
  if (steps.empty() || !Same(steps.back().rest.get(), rest.get())) {
    steps.push_back({start, std::move(rest)});
  }
}

Diagram FromSteps(std::vector<Step> steps) {
  if (steps.size() == 1 && (!steps[0].rest || steps[0].rest == Whole())) return steps[0].rest;
  auto node = std::make_shared<Node>(Node{std::move(steps)});
  if (node->steps.size() > kSmallNode) {
    node->hash = std::hash<const Node*>()(node.get());
    return node;
  }
  for (const Step& step : node->steps) {
    node->hash = Mix(node->hash, std::hash<std::string>()(*step.start));
    node->hash = Mix(node->hash, step.rest ? step.rest->hash : 0);
  }
  return node;
}

// The step that holds `key`, which is `from` or a later one. It costs the logarithm of the
// distance.
const Step* Seek(const Step* from, const Step* end, std::string_view key) {
  ptrdiff_t stride = 1;
  while (stride < end - from && *from[stride].start <= key) {
    from += stride;
    stride *= 2;
  }
  const auto before = [](std::string_view k, const Step& step) { return k < *step.start; };
  return std::upper_bound(from + 1, from + std::min(stride, end - from), key, before) - 1;
}

class Cursor {
 public:
  explicit Cursor(const Node& node) : at_(node.steps.data()), end_(at_ + node.steps.size()) {}

  const Key& start() const { return at_->start; }
  const Diagram& rest() const { return at_->rest; }
  bool AtLast() const { return at_ + 1 == end_; }
  // Which of the two steps ends first, as a comparison. At most one is the last.
  int CompareEnds(const Cursor& other) const {
    if (AtLast() || other.AtLast()) return AtLast() ? 1 : -1;
    return at_[1].start->compare(*other.at_[1].start);
  }
  void Next() { ++at_; }
  void SkipTo(const Key& key) { at_ = Seek(at_, end_, *key); }

 private:
  const Step* at_;
  const Step* end_;
};

enum class Operator : uint8_t { kUnion, kIntersection, kDifference };
// kAnyMember stops at the first member, and its result says only whether there is one.
enum class Goal : uint8_t { kResult, kAnyMember };

class Operation {
 public:
  Operation(Operator op, Goal goal, int64_t& budget) : op_(op), goal_(goal), budget_(budget) {}

  Diagram Run(const Diagram& a, const Diagram& b) {
    if (const Diagram* result = Shortcut(a, b)) return *result;
    budget_ += kCreditPerOperation + kCreditPerStep * (std::ssize(a->steps) + std::ssize(b->steps));
    return Merge(*a, *b);
  }

 private:
  using Pair = std::pair<const Node*, const Node*>;
  struct PairHash {
    size_t operator()(const Pair& p) const { return Mix(Mix(0, p.first->hash), p.second->hash); }
  };
  struct PairSame {
    bool operator()(const Pair& p, const Pair& q) const {
      return Same(p.first, q.first) && Same(p.second, q.second);
    }
  };

  // The result, if it takes no merging.
  const Diagram* Shortcut(const Diagram& a, const Diagram& b) const {
    if (op_ == Operator::kDifference) {
      if (!a || !b) return &a;
      return b == Whole() || Same(a.get(), b.get()) ? &none_ : nullptr;
    }
    const bool is_union = op_ == Operator::kUnion;
    if (!a || !b) return (a != nullptr) == is_union ? &a : &b;
    if (a == Whole() || b == Whole()) return (a == Whole()) == is_union ? &a : &b;
    return Same(a.get(), b.get()) ? &a : nullptr;
  }

  Diagram Apply(const Diagram& a, const Diagram& b) {
    if (const Diagram* result = Shortcut(a, b)) return *result;
    const Pair pair(a.get(), b.get());
    if (const auto known = memo_.find(pair); known != memo_.end()) return known->second;
    budget_ -= kCostOfNode;
    return memo_.emplace(pair, Merge(*a, *b)).first->second;
  }

  Diagram Merge(const Node& left, const Node& right) {
    std::vector<Step> steps;
    if (op_ == Operator::kUnion) steps.reserve(left.steps.size() + right.steps.size());
    Cursor a(left);
    Cursor b(right);
    for (const Key* start = &FirstKey(); start; start = Advance(a, b)) {
      if (--budget_ < 0) {
        Fail(
            "the rules cut across each other in too many ways to compare; list hosts in the rules "
            "that name ports, methods or paths");
      }
      Diagram rest = Apply(a.rest(), b.rest());
      if (goal_ == Goal::kResult) {
        Append(steps, *start, std::move(rest));
      } else if (rest) {
        return Whole();
      }
    }
    return goal_ == Goal::kResult ? FromSteps(std::move(steps)) : nullptr;
  }

  // Whether this side's step decides the result, whatever the other side holds.
  bool Decides(const Cursor& side, bool is_right) const {
    const bool by_whole = op_ == Operator::kUnion || (op_ == Operator::kDifference && is_right);
    return by_whole ? side.rest() == Whole() : !side.rest();
  }

  // Moves to the next key at which the result may change. Null at the end.
  const Key* Advance(Cursor& a, Cursor& b) const {
    if (Decides(a, false)) return Leap(a, b);
    if (Decides(b, true)) return Leap(b, a);
    if (a.AtLast() && b.AtLast()) return nullptr;
    const int order = a.CompareEnds(b);
    if (order <= 0) a.Next();
    if (order >= 0) b.Next();
    return order <= 0 ? &a.start() : &b.start();
  }

  static const Key* Leap(Cursor& leader, Cursor& follower) {
    if (leader.AtLast()) return nullptr;
    leader.Next();
    follower.SkipTo(leader.start());
    return &leader.start();
  }

  const Operator op_;
  const Goal goal_;
  int64_t& budget_;
  const Diagram none_;
  // The keys are parts of the operands, which outlive the operation.
  std::unordered_map<Pair, Diagram, PairHash, PairSame> memo_;
};

// Depth first, so that most merges work on what is still in the cache.
Diagram UnionOf(Combiner& combiner, Diagram* first, size_t count) {
  if (count == 1) return std::move(*first);
  const Diagram left = UnionOf(combiner, first, count / 2);
  return combiner.Union(left, UnionOf(combiner, first + count / 2, count - count / 2));
}

}  // namespace

const Diagram& Whole() {
  // It maps every key to itself. Its pointers own nothing, so threads share no count.
  struct Loop {
    Loop() { node.steps.push_back({Key(Key(), &key), diagram}); }
    std::string key;
    Node node{{}, 1};
    Diagram diagram{Diagram(), &node};
  };
  static const Loop loop;
  return loop.diagram;
}

Diagram FromIntervals(std::vector<Interval> intervals) {
  std::erase_if(intervals, [](const Interval& interval) { return !interval.rest; });
  std::ranges::sort(intervals, {}, &Interval::start);
  std::vector<Step> steps;
  steps.reserve(2 * intervals.size() + 1);
  if (intervals.empty() || !intervals[0].start.empty()) steps.push_back({FirstKey(), nullptr});
  for (auto next = intervals.begin(); next != intervals.end();) {
    Interval& run = *next;
    for (++next; next != intervals.end() && next->start < run.end; ++next) {
      if (next->end > run.end) run.end = std::move(next->end);
    }
    Append(steps, std::make_shared<const std::string>(std::move(run.start)), std::move(run.rest));
    if (next == intervals.end() || next->start != run.end) {
      Append(steps, std::make_shared<const std::string>(std::move(run.end)), nullptr);
    }
  }
  return FromSteps(std::move(steps));
}

Diagram AnyKey(Diagram rest) { return FromSteps({{FirstKey(), std::move(rest)}}); }

const Diagram& Find(const Diagram& diagram, std::string_view key) {
  if (!diagram) return diagram;
  const std::vector<Step>& steps = diagram->steps;
  return Seek(steps.data(), steps.data() + steps.size(), key)->rest;
}

Diagram Combiner::Union(const Diagram& a, const Diagram& b) {
  return Operation(Operator::kUnion, Goal::kResult, budget_).Run(a, b);
}

Diagram Combiner::Union(std::vector<Diagram> diagrams) {
  return diagrams.empty() ? nullptr : UnionOf(*this, diagrams.data(), diagrams.size());
}

Diagram Combiner::Intersection(const Diagram& a, const Diagram& b) {
  return Operation(Operator::kIntersection, Goal::kResult, budget_).Run(a, b);
}

Diagram Combiner::Difference(const Diagram& a, const Diagram& b) {
  return Operation(Operator::kDifference, Goal::kResult, budget_).Run(a, b);
}

bool Combiner::Intersects(const Diagram& a, const Diagram& b) {
  return Operation(Operator::kIntersection, Goal::kAnyMember, budget_).Run(a, b) != nullptr;
}

bool Combiner::Contains(const Diagram& a, const Diagram& b) {
  return Operation(Operator::kDifference, Goal::kAnyMember, budget_).Run(b, a) == nullptr;
}

}  // namespace evpack::rules
