#pragma once

#include <string>
#include <vector>

#include "harness/jobs/safe_exit.h"
#include "harness/runtimes/docker/own/keepers.h"
#include "harness/runtimes/docker/own/project.h"

// The safe exit in containers. The command is the keeper, so an image needs no shell. Once it has
// written to the mark, it waits to be killed.
namespace evpack::harness {

// In containers that we start, the command is mounted, and the mark is a named pipe. So a
// read-only root will do.
class MountedSafeExit final : public SafeExit {
 public:
  // `engine` must outlive this.
  MountedSafeExit(Recorder& recorder, const DockerEngine& engine)
      : SafeExit(recorder), engine_(engine) {}

  // Gives the agent's service the command. Throws Error.
  void Fit(Project& project, const Keepers& keepers);

  void Note(const std::vector<v1::FenceReading>& readings) override { agent_ = readings.front(); }
  void Begin() override;
  int changes() const override { return pipe_.get(); }
  void Follow() override;

 private:
  const DockerEngine& engine_;
  v1::FenceReading agent_;
  // On the host.
  std::string mark_;
  Fd pipe_;
};

// In containers that someone else started, the engine copies in the command and an empty mark, and
// is asked for that one's size. None of it needs root.
class CopiedSafeExit final : public SafeExit {
 public:
  // `engine` must outlive this.
  CopiedSafeExit(Recorder& recorder, const DockerEngine& engine)
      : SafeExit(recorder), engine_(engine) {}

  // Call it just before the end, while the containers exist.
  void LookAgain();

  void Note(const std::vector<v1::FenceReading>& readings) override;
  void Describe() override;
  int changes() const override { return writes_.get(); }
  void Follow() override;

 private:
  void CopyTo(const v1::FenceReading& container);
  std::vector<std::string> FoldersFor(const v1::FenceReading& container,
                                      const std::vector<std::string>& path) const;
  void ListenToMarks();
  void Look();

  const DockerEngine& engine_;
  std::vector<v1::FenceReading> sandbox_;
  // The ids of those that have the command.
  std::vector<std::string> fitted_;
  // While it is open, it is readable once a mark is touched, and the engine need not be asked.
  Fd writes_;
  int64_t next_look_ns_ = 0;
};

}  // namespace evpack::harness
