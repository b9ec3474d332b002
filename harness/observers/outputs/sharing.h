#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/file.h"
#include "evpack/v1/checks.pb.h"

namespace evpack::harness {

// For the blind spots of a source that reads fences.
inline constexpr const char* kUnseenSharers =
    "what else uses a mounted folder, apart from this user's live runs on this machine";

struct MountedPath {
  // Absolute, with links resolved.
  std::string path;
  bool writable = false;
};

// Finds the live runs that share a host path with this one.
//
// Each run lists its paths in a file of a register, and holds a lock on that for as long as it
// lives. It then reads the others' files, and appends its list to each that overlaps. Of two runs,
// at least one sees the other, and both know before the later one's agent starts.
class Sharing {
 public:
  // It uses two registers: `live`, and where there is one, a folder in memory that holds this
  // user's runs from any folder. Throws Error if `live` cannot be used, or another run not be told.
  Sharing(const std::string& live, const std::string& run_id,
          const std::vector<MountedPath>& paths);

  // Those that were not taken before.
  std::vector<v1::Overlap> Take();

 private:
  // One path of one run.
  struct Claim {
    std::string run;
    bool writable = false;
    std::string path;
    // The device and inode of the path, and of each folder above it. They hold under any name.
    std::vector<std::string> places;
  };
  // This run's file in one register. Destroying it removes the file.
  struct Listing {
    Listing(std::string its_path, Fd its_file)
        : path(std::move(its_path)), file(std::move(its_file)) {}
    Listing(Listing&&) = default;
    ~Listing();

    std::string path;
    Fd file;
    std::string unread;
  };

  static std::vector<Claim> Parse(std::string_view lines);
  bool Enter(const std::string& folder, bool shared);
  void Meet(const std::string& path, const std::string& run, bool shared);
  // Returns whether they overlap.
  bool Compare(const Claim& theirs);

  const std::string run_;
  std::vector<Claim> claims_;
  std::string lines_;
  std::vector<Listing> listings_;
  std::vector<v1::Overlap> found_;
  std::set<std::string> seen_;
};

}  // namespace evpack::harness
