#pragma once

#include <sys/inotify.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "base/file.h"
#include "evpack/v1/activity.pb.h"
#include "harness/observers/outputs/examine.h"
#include "harness/system/latch.h"

namespace evpack::harness::scanning {

// Sees what stands at listed paths during the run, which the host could run before it is gone
// again. It also sees changes to the git objects that a local clone shares with its origin.
class Lookout {
 public:
  struct Seen {
    // Each content once for each path.
    std::vector<Examined> versions;
    // The shared objects that changed, whether or not they still have their name.
    std::set<std::string> shared_changed;
    // Folders that were not watched, and times that events were lost.
    uint64_t lapses = 0;
    // One of those folders, if the first lapse was one.
    std::string unwatched;
  };

  // `baseline` must outlive this, and its layout is this one's alone until Finish.
  Lookout(const Baseline& baseline, const std::vector<std::string>& shared_objects);
  ~Lookout();

  // A tracer calls this while the agent's `next` change waits. If that may touch a listed path, it
  // looks at all that has happened so far, so that nothing is gone too soon.
  void CatchUp(const v1::FileWrite& next);
  // Once no process of the sandbox is left.
  Seen Finish();

 private:
  // A listed path. One that is written through an open descriptor or a mapping yields no event.
  struct Followed {
    Stamp examined;
    bool differed = false;
  };
  struct Shared {
    std::string path;
    Fd file;
    mode_t mode = 0;
    ssize_t attributes = 0;
  };

  void Share(const std::string& path);
  void Run();
  // The rest need the lock.
  bool GivesUp();
  void Drain();
  void OnEvent(const inotify_event& event, std::string_view name);
  bool IsWorthWatching(const std::string& folder) const;
  void AddWatch(const std::string& path, const std::string& through);
  void Enter(const std::string& folder);
  void Leave(const std::string& folder);
  void Notice(const std::string& path, bool created);
  void Look(const std::string& path);
  void Poll();

  const Baseline& baseline_;
  const Layout& layout_ = baseline_.layout;
  Fd events_;
  const Latch finish_;
  // Since the thread last woke.
  std::atomic<bool> traced_ = false;
  // A path's name in the sandbox may not say that it is listed.
  std::atomic<bool> indirect_ = false;
  std::mutex mutex_;
  std::map<int, std::string> paths_;
  std::map<std::string, int> watches_;
  std::map<int, Shared> shared_;
  std::map<std::string, Followed> followed_;
  std::set<std::string> keys_;
  Seen seen_;
  // By the CPU time of the thread that holds the lock.
  std::optional<int64_t> working_since_;
  bool finished_ = false;
  std::thread thread_;
};

}  // namespace evpack::harness::scanning
