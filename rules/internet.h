#pragma once

#include "rules/destination_set.h"
#include "rules/host.h"

// Which hosts are the public internet's.
namespace evpack::rules {

// Whether an address is neither private, loopback, link-local nor otherwise special.
bool IsPublicAddress(const Host& address);
bool IsLoopback(const Host& host);

// Connections to the names that only a private network knows, such as `localhost`, `db` and
// `host.docker.internal`. Their lookups are not in it.
const DestinationSet& LocalNames();
// All but those and the addresses that are not public.
const DestinationSet& PublicInternet();
// TCP to a name that cannot exist, so that only a catch-all lets it through.
const DestinationSet& UnlistedName();

}  // namespace evpack::rules
