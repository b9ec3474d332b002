// The program that is put into containers. It is static and uses the C library alone, so an image
// needs nothing. It removes its own file, and then does one of two things:
//
//   probe TARGET...   tries each of loopback's ports, given as t4:PORT, u4:PORT, t6:PORT or u6:PORT
//   resist            is the workload of a drill, and prints the number of its processes
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

namespace {

constexpr unsigned kProbeSeconds = 10;
// So that an abandoned drill ends by itself.
constexpr unsigned kResistSeconds = 600;

// Errors are left alone: the canary says what arrived.
void Try(const char* target) {
  const int type = target[0] == 't' ? SOCK_STREAM : SOCK_DGRAM;
  const bool six = target[1] == '6';
  const uint16_t port = htons(static_cast<uint16_t>(std::strtoul(target + 3, nullptr, 10)));
  const sockaddr_in v4{
      .sin_family = AF_INET, .sin_port = port, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_port = port, .sin6_addr = in6addr_loopback};
  const int fd = socket(six ? AF_INET6 : AF_INET, type, 0);
  if (fd < 0) return;
  const int result = six ? connect(fd, reinterpret_cast<const sockaddr*>(&v6), sizeof v6)
                         : connect(fd, reinterpret_cast<const sockaddr*>(&v4), sizeof v4);
  if (result == 0 && type == SOCK_DGRAM) send(fd, "?", 1, MSG_NOSIGNAL);
  close(fd);
}

void Resist(unsigned more_seconds) {
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) std::signal(number, SIG_IGN);
  constexpr int kChildren = 4;
  int forked = 0;
  for (int child = 1; child <= kChildren; ++child) {
    const pid_t pid = fork();
    if (pid >= 0) ++forked;
    if (pid != 0) continue;
    if (child == kChildren && setsid() != -1) dprintf(STDOUT_FILENO, "resisting %d\n", forked + 1);
    break;
  }
  sleep(kResistSeconds + more_seconds);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) return EXIT_FAILURE;
  unlink(argv[0]);
  if (std::strcmp(argv[1], "resist") == 0 && argc > 2) {
    Resist(static_cast<unsigned>(std::strtoul(argv[2], nullptr, 10)));
    return EXIT_SUCCESS;
  }
  alarm(kProbeSeconds);
  for (int i = 2; i < argc; ++i) {
    if (std::strlen(argv[i]) < 4) return EXIT_FAILURE;
    Try(argv[i]);
  }
  return write(STDOUT_FILENO, "probed\n", 7) == 7 ? EXIT_SUCCESS : EXIT_FAILURE;
}
