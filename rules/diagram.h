#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

// Sets of tuples of byte strings, as interval decision diagrams. A node cuts one dimension into
// intervals, and maps each to a node for the remaining dimensions. Nodes are immutable and shared,
// and recursion is only as deep as there are dimensions.
namespace evpack::rules {

struct Node;
// Null is the empty set, and no other diagram is empty.
using Diagram = std::shared_ptr<const Node>;

// The keys from `start` up to the next step's.
struct Step {
  std::shared_ptr<const std::string> start;
  Diagram rest;
};

struct Node {
  // In order. The first starts at the empty key, and the last has no end.
  std::vector<Step> steps;
  size_t hash = 0;
};

// The keys from `start` up to but not including `end`.
struct Interval {
  std::string start;
  std::string end;
  Diagram rest;
};

// Every key of every remaining dimension.
const Diagram& Whole();

// Intervals may come in any order, and may overlap if they have the same `rest`.
Diagram FromIntervals(std::vector<Interval> intervals);

// Every key, followed by `rest`.
Diagram AnyKey(Diagram rest);

// What `key` maps to. The result lives as long as `diagram` does.
const Diagram& Find(const Diagram& diagram, std::string_view key);

// Combines diagrams within one budget. A few thousand rules that cut across each other in several
// dimensions can describe billions of regions, so the work below the first dimension is held to a
// fixed allowance and a multiple of the operands' size. Past that, every method throws Error.
class Combiner {
 public:
  Diagram Union(const Diagram& a, const Diagram& b);
  Diagram Union(std::vector<Diagram> diagrams);
  // These four skip the parts of a large operand that lie outside a small one, unless they are in
  // the result.
  Diagram Intersection(const Diagram& a, const Diagram& b);
  Diagram Difference(const Diagram& a, const Diagram& b);
  bool Intersects(const Diagram& a, const Diagram& b);
  bool Contains(const Diagram& a, const Diagram& b);

 private:
  // In steps, which take 32 bytes each.
  int64_t budget_ = 4'000'000;
};

}  // namespace evpack::rules
