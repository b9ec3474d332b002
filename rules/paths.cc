#include "rules/paths.h"

#include <optional>
#include <utility>

namespace evpack::rules {
namespace {

// Takes the first segment off a path. Empty when none is left.
std::string_view TakeSegment(std::string_view& path) {
  while (path.starts_with('/')) path.remove_prefix(1);
  const std::string_view segment = path.substr(0, path.find('/'));
  path.remove_prefix(segment.size());
  return segment;
}

}  // namespace

bool IsCleanPath(std::string_view path) {
  if (path == "/") return true;
  if (!path.starts_with('/') || path.ends_with('/')) return false;
  // One pass, since each write of a run comes here.
  size_t segment = 1;
  for (size_t at = 1; at <= path.size(); ++at) {
    if (at < path.size() && path[at] != '/') {
      if (path[at] == '\0') return false;
      continue;
    }
    if (at - segment <= 2 && std::string_view("..").starts_with(path.substr(segment, at - segment)))
      return false;
    segment = at + 1;
  }
  return true;
}

std::string Resolved(std::string_view path) {
  std::string resolved;
  while (!path.empty()) {
    const std::string_view segment = TakeSegment(path);
    if (segment == "..") {
      resolved.resize(resolved.empty() ? 0 : resolved.rfind('/'));
    } else if (!segment.empty() && segment != ".") {
      resolved.append("/").append(segment);
    }
  }
  return resolved.empty() ? "/" : resolved;
}

bool IsWithin(std::string_view path, std::string_view directory) {
  if (directory.empty() || path.empty()) return false;
  while (directory.ends_with('/')) directory.remove_suffix(1);
  return path.starts_with(directory) &&
         (path.size() == directory.size() || path[directory.size()] == '/');
}

// Both matchers go back only to the last wildcard, so no input takes exponential time.
bool IsWithinPattern(std::string_view path, std::string_view pattern) {
  if (!pattern.starts_with('/') || !IsCleanPath(path)) return false;
  std::optional<std::pair<std::string_view, std::string_view>> retry;
  while (true) {
    const std::string_view wanted = TakeSegment(pattern);
    if (wanted.empty()) return true;
    if (wanted == "**") {
      retry = {path, pattern};
      continue;
    }
    const std::string_view segment = TakeSegment(path);
    if (segment.empty()) return false;
    if (MatchesGlob(segment, wanted)) continue;
    if (!retry) return false;
    TakeSegment(retry->first);
    path = retry->first;
    pattern = retry->second;
  }
}

bool MatchesGlob(std::string_view text, std::string_view pattern) {
  size_t next = 0;
  size_t after_star = 0;
  size_t retry = 0;
  for (size_t at = 0; at < text.size();) {
    if (next < pattern.size() && pattern[next] == '*') {
      after_star = ++next;
      retry = at;
    } else if (next < pattern.size() && pattern[next] == text[at]) {
      ++next;
      ++at;
    } else if (after_star != 0) {
      next = after_star;
      at = ++retry;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', next) == pattern.npos;
}

}  // namespace evpack::rules
