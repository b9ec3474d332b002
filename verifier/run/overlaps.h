#pragma once

#include <optional>
#include <string>
#include <vector>

#include "verifier/run/run.h"

// Other runs that had one of this run's host paths. No finding's id depends on which runs they
// were.
namespace evpack::verifier {

// A hole for each path, however many runs had it.
std::vector<Draft> SharedPaths(const Run& run);

// The host paths that another run could write to, by a vouched record.
class OtherWriters {
 public:
  explicit OtherWriters(const Run& run);

  // If a change at `host_path` may be another run's: the doubt to cast in the place of `breach`. It
  // has this code, and that run as its third argument.
  std::optional<Draft> Excuse(const std::string& host_path, Draft breach, Code code) const;

 private:
  std::vector<Signed<v1::Overlap>> overlaps_;
};

}  // namespace evpack::verifier
