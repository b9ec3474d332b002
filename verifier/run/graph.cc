#include "verifier/run/graph.h"

#include <algorithm>
#include <utility>

namespace evpack::verifier {
namespace {

// Visits each unvisited node that `root` leads to, and lists each after those below it.
void Descend(const Graph& graph, size_t root, std::vector<bool>& visited,
             std::vector<size_t>& finished) {
  if (visited[root]) return;
  visited[root] = true;
  // A node, and how many of its edges were followed.
  for (std::vector<std::pair<size_t, size_t>> trail = {{root, 0}}; !trail.empty();) {
    auto& [node, followed] = trail.back();
    if (followed == graph[node].size()) {
      finished.push_back(node);
      trail.pop_back();
    } else if (const size_t next = graph[node][followed++]; !visited[next]) {
      visited[next] = true;
      trail.emplace_back(next, 0);
    }
  }
}

}  // namespace

void LinkBelow(Graph& graph, const std::vector<size_t>& from, const NodeKey& from_key,
               std::vector<size_t> to, const NodeKey& to_key) {
  std::ranges::sort(to, {}, to_key);
  // Each rung of a ladder leads to one of `to`, and to the next rung.
  const size_t ladder = graph.size();
  for (size_t i = 0; i < to.size(); ++i) {
    graph.push_back({to[i]});
    if (i > 0) graph[ladder + i - 1].push_back(ladder + i);
  }
  for (const size_t node : from) {
    const auto rung = std::ranges::upper_bound(to, from_key(node), {}, to_key);
    if (rung != to.end()) graph[node].push_back(ladder + (rung - to.begin()));
  }
}

// Kosaraju's algorithm.
std::vector<std::vector<size_t>> Cycles(const Graph& graph) {
  Graph reversed(graph.size());
  std::vector<bool> visited(graph.size());
  std::vector<size_t> finished;
  for (size_t node = 0; node < graph.size(); ++node) {
    for (const size_t next : graph[node]) reversed[next].push_back(node);
    Descend(graph, node, visited, finished);
  }
  visited.assign(graph.size(), false);
  std::vector<std::vector<size_t>> cycles;
  for (size_t i = finished.size(); i > 0; --i) {
    std::vector<size_t> reached;
    Descend(reversed, finished[i - 1], visited, reached);
    if (reached.size() > 1) cycles.push_back(std::move(reached));
  }
  return cycles;
}

}  // namespace evpack::verifier
