// The first program of a container that evpack starts. It is static and uses the C library alone,
// so an image needs nothing.
//
//   keeper DOOR GATE become COMMAND...   becomes the command
//   keeper DOOR GATE stay [COMMAND...]   starts the command, and stays whatever becomes of it
//   keeper - GATE check COMMAND...       becomes the command, but fails if it would have to wait
//   keeper leave                         takes the safe exit, and waits to be killed
//
// Unless DOOR is `-`, it first connects to that socket, and does as own/keeper_order.h says. Unless
// GATE is `-`, it then waits until that file exists.
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "harness/runtimes/docker/own/keeper_order.h"

namespace {

using evpack::harness::KeeperOrder;
using evpack::harness::Parcel;

// As a shell has them.
constexpr int kCannotRun = 126;
constexpr int kNotFound = 127;
constexpr useconds_t kGatePause = 10'000;
constexpr unsigned kSecondsUntilKilled = 60;

bool AwaitRelease(const char* path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  std::snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
  const int door = socket(AF_UNIX, SOCK_SEQPACKET, 0);
  if (connect(door, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) return false;
  KeeperOrder order;
  while (recv(door, &order, sizeof order, 0) == sizeof order) {
    if (order.family == AF_UNSPEC) return close(door) == 0;
    const int made = socket(order.family, order.type, 0);
    Parcel answer;
    answer.Carry(made);
    if (sendmsg(door, &answer.message, MSG_NOSIGNAL) < 0) return false;
    close(made);
  }
  return false;
}

int Become(char** command) {
  execvp(command[0], command);
  const int status = errno == ENOENT ? kNotFound : kCannotRun;
  std::perror(command[0]);
  return status;
}

int Leave() {
  const int mark =
      open(evpack::harness::kSafeExitMark, O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK, 0666);
  if (mark < 0 || write(mark, "\n", 1) != 1) {
    std::perror("cannot take the safe exit");
    return EXIT_FAILURE;
  }
  sleep(kSecondsUntilKilled);
  return EXIT_SUCCESS;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc > 1 && std::strcmp(argv[1], "leave") == 0) return Leave();
  if (argc < 4) return EXIT_FAILURE;
  if (std::strcmp(argv[1], "-") != 0 && !AwaitRelease(argv[1])) {
    std::perror("evpack did not let this container go");
    return EXIT_FAILURE;
  }
  while (std::strcmp(argv[2], "-") != 0 && access(argv[2], F_OK) != 0) {
    if (std::strcmp(argv[3], "check") == 0) return EXIT_FAILURE;
    usleep(kGatePause);
  }
  const bool stays = std::strcmp(argv[3], "stay") == 0;
  if (argc > 4 && (!stays || fork() == 0)) return Become(argv + 4);
  if (!stays) return EXIT_FAILURE;
  // The kernel then reaps the orphans that it inherits.
  std::signal(SIGCHLD, SIG_IGN);
  while (true) pause();
}
