#pragma once

#include <span>
#include <string>
#include <vector>

#include "importers/squid_conf.h"
#include "importers/squid_match.h"

// What the values of each type of ACL match. Values with no text are passed over. Each function
// warns through `conf`, and throws Error for a value that Squid would refuse.
namespace evpack::importers::squid {

// Leaves out what reverse lookups add.
HostBounds Domains(std::span<const Word> values, Conf& conf);
HostBounds Addresses(std::span<const Word> values, Conf& conf);
std::vector<std::string> Ports(std::span<const Word> values);
std::vector<std::string> Methods(std::span<const Word> values);

}  // namespace evpack::importers::squid
