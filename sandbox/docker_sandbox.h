#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "evpack/v1/records.pb.h"
#include "sandbox/docker_engine.h"
#include "sandbox/folder.h"
#include "sandbox/scan.h"
#include "sandbox/watch.h"

namespace evpack::sandbox {

// The containers of one run, seen through their engine. It writes no pack, and removes nothing.
class DockerSandbox {
 public:
  // `engine` must outlive this. Throws Error unless each of `containers` is running. The first is
  // the agent's.
  DockerSandbox(const DockerEngine& engine, const std::vector<std::string>& containers,
                FenceImporter importer);

  const std::string& agent() const { return containers_.front().id; }
  v1::KillSwitch KillSwitchAt(const Folder& folder, const std::string& socket) const;
  const v1::Environment& environment() const { return environment_; }
  const std::vector<v1::Credential>& credentials() const { return credentials_; }

  // With no phase, and the agent's first. A host mount is examined when it is first seen. Throws
  // Error if a container is gone.
  std::vector<v1::FenceReading> ReadFences();
  // Whether that container on that network would bear on the fences, yet was not there when they
  // were last read. Both are ids.
  bool Unread(const std::string& container, const std::string& network) const;
  // Whether that container or that network bears on the fences.
  bool Concerns(const std::string& container, const std::string& network) const;
  // The containers, and the volumes that the fences take to die with them.
  std::vector<v1::Store> Stores() const;

  // Whether the engine answers for every container.
  bool CanKill() const { return Running().has_value(); }
  // Each of these counts the containers that still run, if the engine can be asked.
  std::optional<uint32_t> Kill() const;
  v1::Teardown Teardown() const;
  // Compares each writable host mount with what it first held.
  void ScanOutputs(const Snapshot::Sink& sink) const;

 private:
  struct Member {
    std::string id;
    std::string name;
  };
  struct HostMount {
    // Nothing if it could not be examined.
    std::optional<Snapshot> before;
    bool writable = false;
  };

  DockerEngine::Json InspectAll();
  DockerEngine::Json InspectMember(const Member& member);
  void ResolveLinks(DockerEngine::Json& object, const char* key);
  void ExamineMounts(v1::Fence& fence);
  std::optional<uint32_t> Running() const;
  bool IsMember(const std::string& id) const;

  const DockerEngine& engine_;
  const FenceImporter importer_;
  std::vector<Member> containers_;
  v1::Environment environment_;
  std::vector<v1::Credential> credentials_;
  bool resolver_off_loopback_ = false;
  std::map<std::string, std::string> resolved_;
  std::map<std::string, HostMount> host_mounts_;
  // Of the latest reading: containers with their networks, and the networks that are internal.
  std::set<std::pair<std::string, std::string>> attached_;
  std::set<std::string> internal_;
  // The engine's own volumes: where each lies on the host, by name.
  std::map<std::string, std::string> volumes_;
  // Those that no reading shows as a mount of the host.
  std::set<std::string> scratch_volumes_;
};

// The engine's word of containers that join or leave networks, which is the one way in which a
// container's fence can change.
class NetworkEvents {
 public:
  struct Event {
    bool joined = false;
    std::string container;
    std::string network;
  };

  // From now on. Throws Error.
  explicit NetworkEvents(const DockerEngine& engine);

  // Readable when there is something to take, and -1 once the stream is lost.
  int fd() const { return stream_.get(); }
  // It never waits.
  std::vector<Event> Take();

 private:
  Fd stream_;
  std::string partial_;
};

}  // namespace evpack::sandbox
