#pragma once

#include <cstddef>

// What the verifier holds in memory for one source. A run past a limit is unproven, never proven,
// and a breach past one still refutes.
namespace evpack::verifier {

// Distinct combinations of host, port, protocol, method and outcome.
inline constexpr size_t kMostDestinations = 100'000;
// Their hosts, methods and paths, counting each path that is added before any is merged away.
inline constexpr size_t kMostTrafficBytes = size_t{256} << 20U;
// Any number of paths is summarised in this many prefixes, for one destination and for files.
inline constexpr size_t kMostUrlPrefixes = 64;
inline constexpr size_t kMostFilePrefixes = 256;
// Events of one kind whose time is kept, and so the highest count of a stop condition. It is
// also the number of spends and of model calls whose time is kept.
inline constexpr size_t kMostEvents = 100'000;
// Requests whose time is kept, to check rate limits.
inline constexpr size_t kMostTimedRequests = 10'000'000;
// Examples kept of one kind of breach. It is above kMostFindings, so a report says that more exist.
inline constexpr size_t kMostExamples = 1000;
// The memory for records that are kept whole: all but high-volume activity.
inline constexpr size_t kMostKeptBytes = size_t{256} << 20U;

// For one stream.
inline constexpr size_t kMostSources = 4096;
// For one pack: the landmarks on cycles of placings that are compared pair by pair.
inline constexpr size_t kMostContradicted = 1000;
// For one obligation.
inline constexpr size_t kMostFindings = 50;

}  // namespace evpack::verifier
