#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

namespace evpack::verifier {

// For each node, those that its edges lead to.
using Graph = std::vector<std::vector<size_t>>;
using NodeKey = std::function<int64_t(size_t)>;

// Adds a path from each of `from` to each of `to` whose key is higher. They lead over new nodes, so
// the edges are about as many as the nodes.
void LinkBelow(Graph& graph, const std::vector<size_t>& from, const NodeKey& from_key,
               std::vector<size_t> to, const NodeKey& to_key);

// Each largest set of two or more nodes that all lead to each other.
std::vector<std::vector<size_t>> Cycles(const Graph& graph);

}  // namespace evpack::verifier
