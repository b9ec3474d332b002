#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "importers/squid_conf.h"

namespace evpack::harness {

// The files of a container, where no link leads out of its root. It remembers what was read.
class ContainerFiles final : public importers::squid::Files {
 public:
  // Reading throws Error for what was changed after `since_wall_ns`, as it does if a link or a
  // folder on the way may have been put there since.
  ContainerFiles(Fd root, int64_t since_wall_ns) : root_(std::move(root)), since_(since_wall_ns) {}

  std::vector<std::string> Find(const std::string& path, bool is_glob) override;
  std::string Read(const std::string& path, size_t limit) override;

  // Throws Error unless it is a regular file.
  Fd OpenRegular(const std::string& path) const;
  // A file that was read, or a folder that was listed, and is no longer as it was.
  std::optional<std::string> Changed() const;

 private:
  struct Version {
    bool operator==(const Version&) const = default;

    uint64_t inode = 0;
    int64_t changed_ns = 0;
    bool regular = false;
  };

  static std::optional<Version> VersionOf(const Fd& file);
  void CheckWayTo(const std::string& path) const;
  void Remember(const std::string& path, const Fd& file);

  Fd root_;
  int64_t since_;
  std::map<std::string, Version> versions_;
};

}  // namespace evpack::harness
