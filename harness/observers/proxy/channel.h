#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "base/file.h"
#include "harness/observers/proxy/tls.h"
#include "harness/system/latch.h"

namespace evpack::harness {

// One end of a connection, in the clear or in TLS. Nothing here blocks but for the calls that take
// a deadline, which throw Error as Await does. No text waits inside it where poll cannot see it.
class Channel {
 public:
  Channel() = default;
  // The socket is prepared already.
  explicit Channel(Fd socket) : socket_(std::move(socket)) {}

  explicit operator bool() const { return static_cast<bool>(socket_); }
  int fd() const { return socket_.get(); }
  // Read and not yet used.
  std::string& input() { return input_; }

  // Adds what has come, if anything, to `input`. Returns false at the end, or on an error.
  bool Receive();
  bool ReadMore(const Latch& stop, int64_t deadline);
  // Whether it was an error that ended the input.
  bool broken() const { return broken_; }

  // Takes what it could send from the front of `output`, which may then only grow until the next
  // call. Returns false on an error.
  bool Send(std::string& output);
  void SendAll(std::string output, const Latch& stop, int64_t deadline);
  void EndSending();
  // Closes, and discards what the kernel has yet to send.
  void Abort();

  // `input` is the first of what the peer sent for it. Returns false if the peer hangs up, and
  // throws TlsFailure if either side rejects the other.
  bool StartTls(Tls tls, const Latch& stop, int64_t deadline);

 private:
  void Decrypt();
  // Returns false on an error.
  bool SendRecords();

  Fd socket_;
  std::string input_;
  Tls tls_;
  // Records that are not yet sent, and how much of the caller's output they hold.
  std::string records_;
  size_t encrypted_ = 0;
  bool ended_ = false;
  bool broken_ = false;
};

}  // namespace evpack::harness
