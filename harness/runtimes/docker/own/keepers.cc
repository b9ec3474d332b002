#include "harness/runtimes/docker/own/keepers.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "harness/runtimes/docker/own/keeper_order.h"
#include "harness/system/process.h"
#include "rules/paths.h"

extern "C" const char evpack_keeper_begin[];
extern "C" const char evpack_keeper_end[];

namespace evpack::harness {
namespace {

constexpr int64_t kKeeperPatience = 30 * kSecond;

}  // namespace

OwnFile KeeperFile() {
  const size_t size = reinterpret_cast<uintptr_t>(evpack_keeper_end) -
                      reinterpret_cast<uintptr_t>(evpack_keeper_begin);
  return {kKeeperPath, std::string(evpack_keeper_begin, size), /*executable=*/true};
}

Keeper::Keeper(const Fd& folder, std::string name)
    : folder_(folder),
      name_(std::move(name)),
      door_(Own(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), "make a socket")) {
  // The folder's own path may be too long for a socket's.
  const std::string path = fmt::format("/proc/self/fd/{}/{}", folder.get(), name_);
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  if (bind(door_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      chmod(path.c_str(), 0666) != 0 || listen(door_.get(), 1) != 0) {
    FailErrno("cannot make a socket in live/");
  }
}

bool Keeper::Await(int64_t timeout_ns) {
  if (!door_) return true;
  if (!AwaitReadable(door_.get(), timeout_ns)) return false;
  line_ = Own(accept4(door_.get(), nullptr, nullptr, SOCK_CLOEXEC), "answer a container");
  door_.Reset();
  unlinkat(folder_.get(), name_.c_str(), 0);
  return true;
}

std::vector<Fd> Keeper::Sockets(const std::vector<SocketKind>& kinds) const {
  std::vector<Fd> sockets;
  for (const SocketKind& kind : kinds) {
    const KeeperOrder order{kind.family, kind.type};
    Parcel answer;
    if (send(line_.get(), &order, sizeof order, MSG_NOSIGNAL) < 0 ||
        !AwaitReadable(line_.get(), kKeeperPatience) ||
        recvmsg(line_.get(), &answer.message, MSG_CMSG_CLOEXEC) != 1 || answer.Carried() < 0) {
      Fail("cannot make a socket in a container's network: the container has ended, or is paused");
    }
    sockets.emplace_back(answer.Carried());
  }
  return sockets;
}

// If the container has ended, whoever waits for it finds that out.
void Keeper::Release() {
  const KeeperOrder order;
  send(line_.get(), &order, sizeof order, MSG_NOSIGNAL);
  line_.Reset();
}

// Any user of a container may enter it. On the host, the folder above keeps the others out.
Keepers::Keepers(std::string path) : path_(std::move(path)) {
  if (mkdir(path_.c_str(), 0700) != 0 || chmod(path_.c_str(), 0755) != 0) {
    FailErrno("{}: cannot create", Printable(path_));
  }
  folder_ = Own(open(path_.c_str(), O_PATH | O_CLOEXEC), "open a folder in live/");
  Put(KeeperFile());
}

std::string Keepers::OnHost(const std::string& path) const {
  return path_ + path.substr(std::string_view(kOwnFolder).size());
}

std::string Keepers::Put(const OwnFile& file) const {
  std::string path = OnHost(file.path);
  if (access(path.c_str(), F_OK) == 0) return path;
  const std::string folder = path.substr(0, path.rfind('/'));
  if (mkdir(folder.c_str(), 0700) == 0) chmod(folder.c_str(), 0755);
  WriteNewFile(path, file.content);
  if (chmod(path.c_str(), file.executable ? 0755 : 0644) != 0) {
    FailErrno("{}: cannot set its mode", Printable(path));
  }
  return path;
}

void Keepers::Hold(const std::string& service, bool door) {
  const size_t number = gates_.size();
  gates_[service] = fmt::format("{}/gate-{}", kOwnFolder, number);
  if (door) doors_.try_emplace(service, folder_, fmt::format("door-{}", number));
}

void Keepers::Release(const std::string& service) {
  Put({gates_.at(service), ""});
  if (doors_.contains(service)) Of(service).Release();
}

std::vector<std::string> Keepers::Entrypoint(const std::string& service, bool stays) const {
  return {kKeeperPath,
          doors_.contains(service) ? Join({kOwnFolder, doors_.at(service).name()}, "/") : "-",
          Holds(service) ? gates_.at(service) : "-", stays ? "stay" : "become"};
}

std::vector<std::string> Keepers::Check(const std::string& service) const {
  return {kKeeperPath, "-", gates_.at(service), "check"};
}

void Keepers::Amend(v1::Fence& fence) const {
  for (v1::Mount& mount : *fence.mutable_filesystem()->mutable_mounts()) {
    if (mount.backing() != v1::Mount::HOST || mount.writable()) continue;
    if (!rules::IsWithin(mount.host_path(), path_)) continue;
    mount.set_backing(v1::Mount::SANDBOX);
    mount.clear_host_path();
  }
}

}  // namespace evpack::harness
