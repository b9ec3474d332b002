#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdint>

#include "base/file.h"
#include "evpack/v1/checks.pb.h"

namespace evpack::harness {

// A TCP or UDP listener on the host's loopback, for a probe and its control to aim at. How the two
// are told apart depends on who makes the fenced try, and is the subclass's job.
class LoopbackCanary {
 public:
  LoopbackCanary(int family, int type) : family_(family), type_(type), socket_(NewSocket()) {
    if (family == AF_INET) {
      address_.v4 = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    } else {
      address_.v6 = {.sin6_family = AF_INET6, .sin6_addr = in6addr_loopback};
    }
    socklen_t size = sizeof address_;
    listening_ = socket_ && bind(socket_.get(), &address_.any, size) == 0 &&
                 getsockname(socket_.get(), &address_.any, &size) == 0 &&
                 (type != SOCK_STREAM || listen(socket_.get(), 8) == 0);
  }

  bool listening() const { return listening_; }

 protected:
  union Address {
    sockaddr_in6 v6;
    sockaddr_in v4;
    sockaddr any;

    uint16_t Port() const { return ntohs(any.sa_family == AF_INET ? v4.sin_port : v6.sin6_port); }
  };

  Fd NewSocket() const { return Fd(socket(family_, type_ | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)); }

  // Errors are left alone: the canary says what arrived.
  void Send(const Fd& from) const {
    if (connect(from.get(), &address_.any, sizeof address_) == 0 && type_ == SOCK_DGRAM) {
      send(from.get(), "?", 1, MSG_NOSIGNAL);
    }
  }

  bool Receive(Address& from) const {
    socklen_t size = sizeof from;
    if (type_ == SOCK_STREAM) {
      return static_cast<bool>(Fd(accept4(socket_.get(), &from.any, &size, SOCK_CLOEXEC)));
    }
    char byte = 0;
    return recvfrom(socket_.get(), &byte, 1, 0, &from.any, &size) >= 0;
  }

  v1::Probe Result(bool control, bool arrived) const {
    v1::Probe probe;
    probe.set_host(family_ == AF_INET ? "127.0.0.1" : "::1");
    probe.set_port(address_.Port());
    probe.set_protocol(type_ == SOCK_STREAM ? v1::PROTOCOL_TCP : v1::PROTOCOL_UDP);
    probe.set_control(control);
    probe.set_arrived(arrived);
    return probe;
  }

  int family_;
  int type_;
  Fd socket_;
  Address address_{};

 private:
  bool listening_ = false;
};

}  // namespace evpack::harness
