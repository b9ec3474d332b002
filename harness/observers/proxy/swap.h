#pragma once

#include <memory>
#include <string>
#include <vector>

#include "harness/observers/credentials/withheld.h"
#include "harness/observers/proxy/tap.h"

// A withheld secret's way to its hosts, and the guard on its way back.
namespace evpack::harness {

// Puts the secret wherever its stand-in is the whole credential of an authentication header.
// Returns whether there was such a place.
bool SwapIn(const WithheldSecret& secret, HttpHead& request);

// Overwrites these secrets with `*`: as they are, in base64, in hex, and escaped for a URL or JSON.
std::unique_ptr<Tap> NewMask(const std::vector<const WithheldSecret*>& secrets);

}  // namespace evpack::harness
