#pragma once

#include <cstdint>
#include <string>

#include "harness/observers/proxy/http.h"
#include "harness/observers/proxy/socket.h"

// Moves the bytes of a request that was let through. Each direction holds one read at most, so a
// slow receiver slows the sender.
namespace evpack::harness {

struct Link {
  int client = -1;
  int server = -1;
  // Read from the client and not yet used.
  std::string& input;
  const Latch& stop;
};

// Copies both ways until both ends have finished. `to_client` goes first. Throws Error.
void Tunnel(const Link& link, std::string to_client);

// The answer to one request.
struct Exchanged {
  bool keep_alive = false;
  // Why the server gave no answer, if the client has yet to be told anything final.
  std::string failure;
};

// Sends `head` and the rest of the request that `body` is reading, and passes back the response.
// With `upgrade`, a 101 turns the link into a tunnel. Throws Error if it breaks off mid-response.
Exchanged Exchange(const Link& link, const HttpHead& request, std::string head, HttpReader& body,
                   bool upgrade);

}  // namespace evpack::harness
