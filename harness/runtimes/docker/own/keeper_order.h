#pragma once

#include <sys/socket.h>

#include <array>
#include <cstring>

// What evpack and a keeper say to each other, while that holds its container back.
namespace evpack::harness {

// Asks for a socket of the container's network. With no family, it lets the container go.
struct KeeperOrder {
  int family = AF_UNSPEC;
  int type = 0;
};

// One byte, with a descriptor.
struct KeeperAnswer {
  KeeperAnswer() = default;
  KeeperAnswer(const KeeperAnswer&) = delete;
  KeeperAnswer& operator=(const KeeperAnswer&) = delete;

  void Carry(int fd) {
    cmsghdr* const header = CMSG_FIRSTHDR(&message);
    header->cmsg_len = CMSG_LEN(sizeof fd);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(header), &fd, sizeof fd);
  }

  // Once it is received. -1 if there is none.
  int Carried() const {
    int fd = -1;
    const cmsghdr* const header = CMSG_FIRSTHDR(&message);
    if (header != nullptr && header->cmsg_type == SCM_RIGHTS) {
      std::memcpy(&fd, CMSG_DATA(header), sizeof fd);
    }
    return fd;
  }

  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = control.size()};
};

}  // namespace evpack::harness
