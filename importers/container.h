#pragma once

#include <array>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "importers/fence.h"

// Containers and their networks, whether a Compose file asks for them or an engine reports them.
namespace evpack::importers {

inline constexpr size_t kMaxContainers = 500;

struct ContainerNetwork {
  // Notes the driver that gives out its addresses.
  void AddressesFrom(std::string_view ipam_driver);

  v1::Origin origin;
  // What its reach depends on, if that is not known. If set, the rest is not used.
  std::string unknown;
  std::string driver = "bridge";
  bool internal = false;
  bool ipv4 = true;
  // Unset where the engine's default decides.
  std::optional<bool> ipv6;
  // Whether the engine runs a name server for it.
  bool resolver = true;
  // It is a bridge of the harness's, in a namespace that has nothing of the host's.
  bool hub = false;
  std::map<std::string, std::string> options;
  // A setting besides `options` by which it may lead elsewhere, even if it is internal.
  std::string odd;
  // Whether a container on it can make up its own packets. See NoteRawSenders.
  bool raw_senders = false;
  // Why containers other than the given ones may be on it.
  std::string strangers;
};

// Each method's `origin` is where the setting is written. No method puts a setting's text in a
// message, since it may have come from a variable.
struct Container {
  // A file or folder of the host. It may be, or hold, a socket.
  void Bind(const std::string& host_path, const std::string& path, bool writable,
            const v1::Origin& origin);
  // Storage that dies with the sandbox.
  void Scratch(const std::string& type, const std::string& path, bool writable,
               const v1::Origin& origin);
  // A volume with a driver or its options. False, with nothing added, for an ordinary local one.
  bool DriverVolume(const std::string& driver, const std::map<std::string, std::string>& options,
                    const std::string& path, bool writable, const v1::Origin& origin);
  void Device(const std::string& host_path);
  // Devices that a driver picks. With `has_options`, it is told more than which and how many.
  void DeviceRequest(std::string_view driver, const std::vector<std::string>& capabilities,
                     bool has_options, const v1::Origin& origin);
  // An option of its link to a network.
  void EndpointOption(std::string_view key, const v1::Origin& origin);
  void SecurityOption(std::string_view option, const v1::Origin& origin);
  void Runtime(std::string_view runtime, const v1::Origin& origin);
  void LogDriver(std::string_view driver, const v1::Origin& origin);
  void Capability(std::string_view capability, bool add, const v1::Origin& origin);
  void Unmodelled(const std::string& what, const v1::Origin& origin);
  void UnmodelledNetwork(const std::string& what, const v1::Origin& origin);

  std::string name;
  v1::Origin defined;
  // What decides whether it runs. Empty if it surely does.
  std::string doubt;
  // Mounts, devices, sockets, limits and what is unmodelled. The rest follows from the fields
  // below.
  v1::Fence fence;
  // Its entry point and arguments, in pieces of any size. A `$` stands for what is not known.
  std::vector<std::string> command;
  // A runtime that gives it a kernel of its own, if it has one.
  std::string guest_runtime;
  // Keys of `Containers.networks`.
  std::map<std::string, v1::Origin> networks;
  // The container whose network namespace it joins.
  std::string network_of;
  // Containers with which it shares a namespace or mounts.
  std::map<std::string, v1::Origin> joins;
  // Whoever has one of the same shares storage with it.
  std::map<std::string, v1::Origin> volumes;
  std::optional<v1::Origin> host_network;
  std::optional<v1::Origin> privileged;
  bool host_pid = false;
  bool host_ipc = false;
  bool read_only = false;
  std::set<std::string> added_capabilities;
  std::set<std::string> dropped_capabilities;
  std::set<std::string> credentials;
  std::vector<Warning> warnings;
};

struct Containers {
  // Their names are unique.
  std::vector<Container> containers;
  std::map<std::string, ContainerNetwork> networks;
};

// The reading of the container named `agent`, which must exist, and those of all that it can reach
// through shared networks, namespaces and storage. `query` may give the engine's `version`.
Imported ImportContainers(const Containers& all, const std::string& agent, const FenceQuery& query);

// The socket of a container engine that this clean path is or holds, or nothing.
std::string EngineSocket(const std::string& host_path);
// Absolute and clean, by its text alone. `folder` is absolute.
std::string CleanPath(const std::string& folder, const std::string& path);
// With the links that exist on this machine resolved.
std::string ResolveLinks(const std::string& clean_path);
// Whether `word` is among the space-separated `words`.
bool IsAmong(std::string_view word, std::string_view words);

using Version = std::array<int, 3>;
// From `--as version=`. Throws Error if it is no version.
std::optional<Version> VersionOf(const FenceQuery& query);

}  // namespace evpack::importers
