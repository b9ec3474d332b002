#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "harness/observers/proxy/channel.h"
#include "harness/observers/proxy/http.h"
#include "harness/observers/proxy/tap.h"

// Moves the bytes of a request that was let through. Each direction holds one read at most, so a
// slow receiver slows the sender.
namespace evpack::harness {

struct Link {
  Channel& client;
  Channel& server;
  const Latch& stop;
};

// Copies both ways until both ends have finished. `to_client` goes first. Throws Error.
void Tunnel(const Link& link, const std::string& to_client);

// One request, as it goes to the server.
struct Outgoing {
  const HttpHead& head;
  // It is reading the rest of the client's request, which follows `start`.
  HttpReader& body;
  std::string start;
  // A 101 turns the link into a tunnel.
  bool upgrade = false;
  // The response is read to its end, even if the client is slow or has gone.
  bool read_out = false;
  // Shown each part of that rest before it is sent.
  std::function<void(std::string_view)> sending;
  // The response goes through these in turn.
  std::vector<Tap*> taps;
};

// The answer to one request.
struct Exchanged {
  // Whether each side's connection can take another request.
  bool client_alive = false;
  bool server_alive = false;
  // Why the server gave no answer, if the client has yet to be told anything final.
  std::string failure;
  // It hung up without a byte.
  bool silent = false;
  // The end of the request never left. One that did may have been read, acknowledged or not.
  bool unsent = false;
};

// Sends the request, and passes back the response. Throws Error if that breaks off.
Exchanged Exchange(const Link& link, Outgoing request);

}  // namespace evpack::harness
