#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/file.h"
#include "evpack/v1/checks.pb.h"

namespace evpack::harness {

// For the blind spots of a source that reads fences.
inline constexpr const char* kUnseenSharers =
    "what else uses a mounted folder, but for live runs of this folder, or of this user and "
    "/dev/shm";

struct MountedPath {
  // Absolute, with links resolved.
  std::string path;
  bool writable = false;
};

// Finds the live runs that share a host path with this one. Everything here throws Error.
//
// Each run lists its paths in a file of two registers, and holds a lock on that for as long as it
// lives. One register is its folder's `live`. The other is /dev/shm, for its user's runs from any
// folder. As it begins, it marks its list, and appends that to each list that overlaps. Of two runs
// at least one sees the other, and both know before the later one's agent starts. A run that is
// refused before it begins counts for nobody.
class Sharing {
 public:
  // Make it before the first look at the paths. `live` is empty for a run with no folder.
  Sharing(const std::string& live, const std::string& run_id,
          const std::vector<MountedPath>& paths);

  // Call it before the agent or a service starts.
  void Begin();
  // Those that were not taken before.
  std::vector<v1::Overlap> Take();
  // The same, once no later run can matter. Those do not see this one.
  std::vector<v1::Overlap> Leave();

 private:
  // One path of one run.
  struct Claim {
    // The run's id and some random digits, as two folders may be given one id.
    std::string key;
    bool writable = false;
    std::string path;
    // The mount namespace in which it has that name.
    std::string view;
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
  // The part of `ours` that they have too, as we name it, or empty.
  static std::string SharedPart(const Claim& ours, const Claim& theirs);
  void Enter(const std::string& folder);
  void MeetAll(bool tell);
  void Meet(const std::string& path, bool anyones, bool tell);
  // Returns whether they overlap, and notes that if `theirs` has begun.
  bool Compare(const Claim& theirs, bool begun);
  void Note(const std::string& path, const std::string& key, bool writable);

  const std::string key_;
  std::vector<Claim> claims_;
  std::string lines_;
  // The agent could write to a register, so what is read there excuses nothing.
  bool exposed_ = false;
  std::vector<Listing> listings_;
  std::vector<v1::Overlap> found_;
  std::set<std::string> seen_;
};

}  // namespace evpack::harness
