#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/file.h"
#include "evpack/v1/fence.pb.h"
#include "harness/runtimes/bubblewrap/spec.h"
#include "harness/system/network_host.h"

// The program that holds back each container that we start. Everything here throws Error.
namespace evpack::harness {

// Where a container has our files.
inline constexpr const char* kOwnFolder = "/etc/evpack";
inline constexpr const char* kKeeperPath = "/etc/evpack/keeper";

OwnFile KeeperFile();

// One container's. It needs no privilege of ours to make sockets there, but only until Release.
class Keeper final : public NetworkHost {
 public:
  // Listens at `name` in `folder`, which must outlive this.
  Keeper(const Fd& folder, std::string name);

  const std::string& name() const { return name_; }
  // Whether it has called by now, or does so within that time. Its door is then gone.
  bool Await(int64_t timeout_ns);
  std::vector<Fd> Sockets(const std::vector<SocketKind>& kinds) const override;
  // Nothing of the host's is then left open in the container.
  void Release();

 private:
  const Fd& folder_;
  const std::string name_;
  Fd door_;
  Fd line_;
};

// A folder of the host with the keeper and our other files, for containers to mount read-only.
class Keepers {
 public:
  // Makes the folder, which its caller is to remove.
  explicit Keepers(std::string path);

  const std::string& path() const { return path_; }
  // Where a path in kOwnFolder lies on the host.
  std::string OnHost(const std::string& path) const;
  // Returns that for the file. The first of a name stays.
  std::string Put(const OwnFile& file) const;

  // The service's command and health check are then to wait for Release. With a `door` it has a
  // Keeper, and must be one container.
  void Hold(const std::string& service, bool door);
  bool Holds(const std::string& service) const { return gates_.contains(service); }
  Keeper& Of(const std::string& service) { return doors_.at(service); }
  void Release(const std::string& service);

  // What to put before a service's command, which the container outlives if it `stays`.
  std::vector<std::string> Entrypoint(const std::string& service, bool stays) const;
  // The same for the health check of one that is held. Until Release it fails, and runs nothing.
  std::vector<std::string> Check(const std::string& service) const;

  // Shows our files as what they are: part of the sandbox, made for it and gone with it.
  void Amend(v1::Fence& fence) const;

 private:
  const std::string path_;
  Fd folder_;
  // By service. A gate is the file, in kOwnFolder, whose making lets it go.
  std::map<std::string, std::string> gates_;
  std::map<std::string, Keeper> doors_;
};

}  // namespace evpack::harness
