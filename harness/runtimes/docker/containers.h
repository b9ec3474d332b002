#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "evpack/v1/records.pb.h"
#include "harness/observers/outputs/scan.h"
#include "harness/runtimes/docker/answers.h"
#include "harness/runtimes/docker/engine.h"
#include "harness/runtimes/docker/events.h"
#include "harness/runtimes/docker/host_mounts.h"
#include "harness/runtimes/docker/namespaces.h"

namespace evpack::harness {

// The containers of one run, seen through their engine. It writes no pack, and removes nothing.
//
// IsMember, CanKill, SendKill and Kill may be called from any thread, even during ReadFences.
class DockerSandbox {
 public:
  // `engine` must outlive this. Throws Error unless each of `containers` exists and the first, the
  // agent's, is running. Any other that is not running has no part in the run. If they
  // `may_have_ended`, all count as running.
  DockerSandbox(const DockerEngine& engine, const std::vector<std::string>& containers,
                bool may_have_ended = false);

  void ExpectInterface(const std::string& name) { own_interface_ = name; }
  void ExpectHub(const std::vector<std::string>& ids) { on_hub_ = ids; }
  const std::string& agent() const { return containers_.front().id; }
  const v1::Environment& environment() const { return environment_; }
  const std::vector<v1::Credential>& credentials() const { return credentials_; }
  // Each host path that the containers mount, in order and with links resolved, and whether any of
  // them can write there. A volume's is its `device` if that is a path, and else where the engine
  // keeps it. This needs no reading of the fences.
  std::vector<std::pair<std::string, bool>> HostPaths() const;

  // With no phase, and the agent's first. A host mount is examined when it is first seen. Throws
  // Error if a container is gone.
  std::vector<v1::FenceReading> ReadFences();
  // See ProbeHostAddresses. It goes by the agent's fence as last read, before any observer's word.
  std::vector<v1::Probe> ProbeHost() const;
  // Whether the fences should be read again.
  bool Concerns(const EngineEvents::Event& event) const;
  // Why the fences as last read may miss something that came of this event, if they may.
  std::optional<std::string> Unread(const EngineEvents::Event& event) const;
  // The same for other running containers that share a volume or a network namespace with these.
  std::optional<std::string> Stranger() const;
  bool IsMember(const std::string& id) const;
  // The containers, and the volumes that the fences take to die with them.
  std::vector<v1::Store> Stores() const;

  // Whether the engine answers for every container.
  bool CanKill() const { return Running().has_value(); }
  // Asks the engine to kill each container, and never waits. It may fail unseen, so Kill must
  // follow.
  void SendKill() const noexcept;
  // Each of these counts the containers that still run, if the engine can be asked.
  std::optional<uint32_t> Kill() const;
  v1::Teardown Teardown() const;
  void AddMounts(MountedTrees& mounts) const { host_mounts_.AddTo(mounts); }

 private:
  struct Member {
    std::string id;
    std::string name;
    std::string kill_request;
  };

  std::optional<std::string> Newcomer(const EngineEvents::Event& started) const;
  std::optional<std::string> Shares(const DockerEngine::Json& other) const;
  void NoteNetwork(const DockerEngine::Json& network);
  DockerEngine::Json InspectAll();
  DockerEngine::Json InspectMember(const Member& member);
  void NoteHostPaths(const DockerEngine::Json& container);
  void ResolveLinks(DockerEngine::Json& object, const char* key);
  const std::string& IdOf(const std::string& subject) const;
  std::optional<uint32_t> Running() const;

  const DockerEngine& engine_;
  // Other threads read it, so only the constructor may change it.
  std::vector<Member> containers_;
  // The ids of those that were named, but were not running.
  std::set<std::string> dormant_;
  // Of the oldest.
  int64_t created_ns_ = INT64_MAX;
  v1::Environment environment_;
  std::vector<v1::Credential> credentials_;
  std::string own_interface_;
  std::vector<std::string> on_hub_;
  std::optional<AnswerReader> reader_;
  NamespaceCheck namespaces_{engine_};
  v1::Fence agents_fence_;
  std::map<std::string, std::string> resolved_;
  std::map<std::string, bool> host_paths_;
  HostMounts host_mounts_{engine_};
  // Of the latest reading: containers with their networks, and the networks that are internal.
  // A network is known as in events.
  std::set<std::pair<std::string, std::string>> attached_;
  std::set<std::string> internal_;
  // When each was made. On Podman, an earlier event is of another network with that name.
  std::map<std::string, int64_t> networks_made_;
  // The engine's own volumes: where each lies on the host, by name.
  std::map<std::string, std::string> volumes_;
  // Those that no reading shows as a mount of the host.
  std::set<std::string> scratch_volumes_;
};

}  // namespace evpack::harness
