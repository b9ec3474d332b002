#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "evpack/v1/fence.pb.h"
#include "rules/destination_set.h"

// The requests that a Squid ACL matches, in a form that can be written as rules.
namespace evpack::importers::squid {

// What is in `match` and in no `except`. Their paths are all the same prefix, or absent.
struct Term {
  v1::Destinations match;
  std::vector<v1::Destinations> except;
  // If set, these requests may or may not match, for this reason.
  std::string doubt;
};

// A union. Where a sure term overlaps a doubtful one, the match is sure.
using Match = std::vector<Term>;

// Every TCP destination.
Term Everything(std::string doubt = "");
// Nothing, if there are no hosts.
Match Hosts(const std::vector<std::string>& hosts, const std::string& doubt = "");

// Each gives one doubtful term for everything where the result would have hundreds.
Match Or(Match a, const Match& b);
Match And(const Match& a, const Match& b);
Match Not(const Match& match);

rules::DestinationSet SetOf(const Term& term);
rules::DestinationSet SetOf(const Match& match);

// Host patterns that bound what a value of an ACL matches.
struct HostBounds {
  std::vector<std::string> sure;
  std::vector<std::string> possible;
};

// For a POSIX extended regular expression, tried on a host as Squid spells it in a URL.
HostBounds RegexHosts(const std::string& pattern, bool ignore_case);
// Whether this is a host name in its one spelling, and short enough to follow a wildcard.
bool IsPlainName(std::string_view text);

}  // namespace evpack::importers::squid
