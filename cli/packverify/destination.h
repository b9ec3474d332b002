#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "format/draft_file.h"

namespace evpack::cli {

// Where one report goes. Everything here throws Error.
class Destination {
 public:
  // Standard output.
  Destination();
  // A file, which stays as it is until Publish replaces it whole; or a pipe or a device.
  explicit Destination(const std::string& path);

  // Held back until Flush, or until there is much.
  void Write(std::string_view text);
  void Flush();
  // Call once, after the last Flush.
  void Publish();

 private:
  std::string name_;
  std::string buffer_;
  std::optional<format::DraftFile> draft_;
  Fd opened_;
  int fd_ = -1;
};

// Throws Error if writing the reports to `paths` would replace one of `inputs`, any evidence or
// key, standard output or error, or one another.
void CheckReportPaths(const std::vector<std::string>& paths,
                      const std::vector<std::string_view>& inputs);

}  // namespace evpack::cli
