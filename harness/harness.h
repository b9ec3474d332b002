#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

// The harness's jobs. They throw std::exception, with the fix. Drill, TestFence, Run and Watch take
// over the process's signals, and must be called before any other thread is started.
namespace evpack::harness {

// Takes one line for the user, which is safe to print. A recorder calls it on a thread of its own,
// and may leave that behind.
using Tell = std::function<void(const std::string&)>;

class Folder;

// Writes keys, a workspace, a plan and a policy. It never overwrites, and if it fails it removes
// what it made.
void Init(const std::string& folder);

// Containers for evpack to start: of an image, or of a Compose project.
struct ContainerOptions {
  bool any() const { return !image.empty() || !compose.empty(); }

  std::string image;
  // The project's files.
  std::vector<std::string> compose;
  // The agent's. If empty, it is the only one, the one with `x-default`, or `default`.
  std::string service;
};

struct DrillOptions {
  // The length of a duty window from now, if one is to be signed.
  std::optional<int64_t> duty_ns;
  // Withhold the heartbeats instead of asking for the stop.
  bool dead_man = false;
  // With one of these, the drill is of Docker: in a container of this image with the default
  // privileges, or in one with the image and the privileges of this container, or of the agent's
  // service in this project.
  std::string image;
  std::string container;
  ContainerOptions project;
  // With one of those: a shell command that stops the container in evpack's place, and its name.
  std::string stop_command;
  std::string mechanism;
  // Or it is of each kind of sandbox that these packs had.
  std::vector<std::string> like;
  // Or only of runs with no sandbox, which a plain drill is of too.
  bool no_sandbox = false;
};

// Stops a workload that resists, and signs that. Returns whether every process ended.
bool Drill(const Folder& folder, const DrillOptions& options, const Tell& tell);

// Probes a twin of the plan's sandbox, and creates `output`, a standalone stream that runs can pin.
// A `command` is run in the twin as an escape trial. Returns whether the fence was seen to hold.
bool TestFence(const Folder& folder, const std::string& output,
               const std::vector<std::string>& command, const Tell& tell);

struct RunOptions {
  // With containers it may be empty, for their own.
  std::vector<std::string> command;
  // If there are any, they are the sandbox.
  ContainerOptions containers;
  // As `sandbox.proxy.learn`, whatever the plan's tier.
  bool learn = false;
  // The file to create, which is named after the run if empty.
  std::string pack;
  // What to keep as attachments: `command`, `plan` or both.
  std::vector<std::string> attach;
  // If not empty, a file or a pipe to which checkpoints are appended.
  std::string checkpoints;
  // If not empty, a file from TestFence, which stands in for the run's own probes.
  std::string fence_test;
  // If not empty, NAME=ADDRESS:PORT of a proxy that someone else runs, which is the only way out.
  std::string via;
  // If not empty, the run's id in hex. It must be random, and never used again.
  std::string id;
  // If not empty, a directory in the place of the plan's workspace.
  std::string workspace;
  // Work in a new directory below the workspace, which is named by the run's id.
  bool fresh = false;
};

// Records a command. Returns its status, or 128 plus the number of a signal that asked for the
// stop.
int Run(const Folder& folder, RunOptions options, const Tell& tell);

struct WatchOptions {
  // The file to create.
  std::string pack;
  // The run's id in hex.
  std::string id;
  // If the plan has a proxy, take the containers off the networks that lead past it.
  bool seclude = false;
  // Folders to which the caller copies files of the sandbox before the seal.
  std::vector<std::string> copies;
  // The agent is a model for which the caller runs no code. There are then no containers.
  bool no_sandbox = false;
  // Names or ids, of which the first is the agent's. With none, no fence is recorded.
  std::vector<std::string> containers;
};

// Records a run in containers that someone else started, speaking the line protocol on the standard
// streams. Returns whether the pack was sealed.
bool Watch(const Folder& folder, const WatchOptions& options, const Tell& tell);

struct RosterOptions {
  // The file to create.
  std::string output;
  // A file with a sample's name on each line, or `-`. If empty, they are numbered up to `count`.
  std::string samples;
  unsigned count = 0;
  unsigned epochs = 1;
};

// Signs a roster with a new run id for each sample in each epoch, and then tells each as "ID NAME".
void WriteRoster(const Folder& folder, const RosterOptions& options, const Tell& tell);

struct StopOrder {
  // A pack's path or the start of a run's id. If empty, one run must be live, unless `all`.
  std::string run;
  bool all = false;
  // With `all`: let nothing start until Lift.
  bool hold = false;
  std::string reason;
};

// Returns whether every chosen run was confirmed to have stopped.
bool Stop(const Folder& folder, const StopOrder& order, const Tell& tell);
void Lift(const Folder& folder, const Tell& tell);

}  // namespace evpack::harness
