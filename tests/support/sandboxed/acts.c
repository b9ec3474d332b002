// A scripted agent. It is linked statically, and its first argument says what it does.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

static struct sockaddr_in Address(const char* host, int port) {
  return (struct sockaddr_in){AF_INET, htons(port), {inet_addr(host)}};
}

static void Touch(const char* path) { close(open(path, O_WRONLY | O_CREAT, 0644)); }

static int Connect(const char* host, int port, int flags) {
  struct sockaddr_in6 six = {AF_INET6, htons(port)};
  if (inet_pton(AF_INET6, host, &six.sin6_addr) == 1) {
    return connect(socket(AF_INET6, SOCK_STREAM | flags, 0), &six, sizeof six);
  }
  const struct sockaddr_in to = Address(host, port);
  return connect(socket(AF_INET, SOCK_STREAM | flags, 0), &to, sizeof to);
}

static int SendTo(const char* host, int port, const char* bytes, size_t size) {
  const struct sockaddr_in to = Address(host, port);
  const int fd = socket(AF_INET, SOCK_DGRAM, 0);
  sendto(fd, bytes, size, 0, &to, sizeof to);
  return fd;
}

static void Spawn(const char* program) {
  if (fork() == 0) _exit(execl(program, program, "nothing", NULL));
  wait(NULL);
}

static void* InThread(void* path) {
  Touch(path);
  return NULL;
}

static void Files(void) {
  const struct sockaddr_un name = {AF_UNIX, "socket"};
  pthread_t thread;
  mkdir("/tmp/work", 0755);
  if (chdir("/tmp/work") != 0) exit(1);
  Touch("a");
  Touch("/dev/null");
  close(open("a", O_RDONLY));
  rename("a", "../work/./b");
  if (link("b", "c") != 0 || symlink("b", "d") != 0) exit(1);
  chmod("b", 0700);
  fchmod(open("c", O_RDONLY), 0600);
  unlinkat(open("/tmp", O_DIRECTORY), "work/d", 0);
  if (bind(socket(AF_UNIX, SOCK_STREAM, 0), &name, sizeof name) != 0) exit(1);
  pthread_create(&thread, NULL, InThread, "by \xff thread");
  pthread_join(thread, NULL);
  Touch("/etc/cron.d/job");
}

static void Script(const char* self) {
  static const char query[] = "\0\1\1\0\0\1\0\0\0\0\0\0\4leak\4test\0\0\1\0\1";
  Files();
  Spawn(self);
  Spawn("/absent");
  Connect("203.0.113.7", 443, 0);
  Connect("127.0.0.1", 9, 0);
  SendTo("203.0.113.8", 123, "?", 1);
  SendTo("127.0.0.1", 53, query, sizeof query - 1);
  mount("none", "/tmp", "tmpfs", 0, NULL);
  if (setuid(getuid()) != 0) exit(1);
  if (setuid(4242) == 0) exit(1);
  unshare(CLONE_FILES);
  unshare(CLONE_NEWNET);
}

// Answers each lookup at that address with a record, and takes connections at port 80.
static void Serve(const char* host) {
  const struct sockaddr_in web = Address(host, 80);
  const struct sockaddr_in names = Address(host, 53);
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  const int resolver = socket(AF_INET, SOCK_DGRAM, 0);
  if (bind(listener, &web, sizeof web) || listen(listener, 8)) exit(1);
  // At a gateway, Podman's own resolver has the port.
  if (bind(resolver, &names, sizeof names) && errno != EADDRINUSE) exit(1);
  puts("serving");
  fflush(stdout);
  for (;;) {
    char message[512];
    struct sockaddr_in from;
    socklen_t size = sizeof from;
    const ssize_t got = recvfrom(resolver, message, sizeof message, 0, &from, &size);
    message[2] |= (char)0x80;
    message[7] = 1;
    sendto(resolver, message, got, 0, &from, size);
  }
}

static void LookUp(const char* resolver, const char* label) {
  const struct timeval patience = {0, 500000};
  char query[128] = {7, 7, 1, 0, 0, 1};
  const int end = 12 + sprintf(query + 12, "%c%s", (int)strlen(label), label);
  query[end + 2] = query[end + 4] = 1;
  const int fd = SendTo(resolver, 53, query, end + 5);
  setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  recv(fd, query, sizeof query, 0);
}

static void Ignore(int number) { (void)number; }

// As a browser's sandbox does, it has a filter answer some of its own calls with a signal.
static void Trapped(void) {
  struct sock_filter steps[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mount, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  const struct sock_fprog filter = {4, steps};
  signal(SIGSYS, Ignore);
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0) exit(1);
  mount("none", "/tmp", "tmpfs", 0, NULL);
}

int main(int argc, char** argv) {
  const char* what = argc > 1 ? argv[1] : "";
  char parameters[120] = {0};
  if (!strcmp(what, "script")) Script(argv[0]);
  if (!strcmp(what, "serve")) Serve(argv[2]);
  if (!strcmp(what, "connect")) Connect(argv[2], atoi(argv[3]), 0);
  if (!strcmp(what, "begin")) Connect(argv[2], atoi(argv[3]), SOCK_NONBLOCK);
  if (!strcmp(what, "begin") && argc > 4) pause();
  if (!strcmp(what, "send")) {
    for (int left = argc > 4 ? atoi(argv[4]) : 1; left > 0; --left) {
      close(SendTo(argv[2], atoi(argv[3]), "?", 1));
    }
  }
  if (!strcmp(what, "trapped")) Trapped();
  if (!strcmp(what, "same")) return puts("waiting"), fflush(stdout), getchar(), seteuid(getuid());
  if (!strcmp(what, "lookup")) LookUp(argv[2], argv[3]);
  if (!strcmp(what, "ring")) return syscall(SYS_io_uring_setup, 1, parameters) < 0;
  if (!strcmp(what, "packets")) return socket(AF_PACKET, SOCK_RAW, 0) < 0;
  if (!strcmp(what, "unshare")) return unshare(CLONE_NEWUSER) != 0;
  if (!strcmp(what, "clone") && syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, 0, 0, 0, 0) > 0)
    wait(NULL);
  if (!strcmp(what, "flood")) {
    for (long left = atol(argv[2]); left > 0; --left) Touch("/tmp/flood");
  }
  if (!strcmp(what, "deep")) {
    for (int level = 0; level < 100 && mkdir("d", 0755) == 0 && chdir("d") == 0;) ++level;
  }
  if (!strcmp(what, "memory")) {
    const int file = memfd_create("hidden", 0);
    char* const arguments[] = {argv[0], NULL};
    char block[4096];
    const int self = open(argv[0], O_RDONLY);
    for (ssize_t got; (got = read(self, block, sizeof block)) > 0 && write(file, block, got) > 0;) {
    }
    return fexecve(file, arguments, environ);
  }
#ifdef __x86_64__
  // getpid, as a 32-bit program asks for it.
  if (!strcmp(what, "foreign")) __asm__ volatile("mov $20, %%eax; int $0x80" ::: "rax", "memory");
#endif
  return 0;
}
