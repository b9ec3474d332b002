// Hosts and host patterns have one spelling, which reads back as the same value.
#include "rules/host.h"
#include "tests/fuzz/target.h"

namespace evpack::fuzz {
namespace {

using rules::Host;
using rules::HostPattern;

void CheckHost(const Host& host) {
  Require(rules::ParseHost(host.text) == host, "a host's text reads back as that host");
  Require(host.text.size() <= rules::kMaxNameSize &&
              host.text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.:") ==
                  std::string::npos,
          "a host's text is short, lower-case ASCII");
  if (host.kind != Host::Kind::kName) {
    Require(rules::AddressHost(host.kind, host.address) == host, "an address has one text");
  }
  Require(rules::ParseHostPattern(host.text).host == host, "a policy can name any host");
}

void CheckPattern(const HostPattern& pattern, std::string_view input) {
  Require(rules::ParseHostPattern(ToString(pattern)) == pattern, "a pattern's text reads back");
  if (input.find_first_of("*/") == std::string_view::npos) {
    Require(rules::ParseHost(input) == pattern.host, "a policy and a record read a host alike");
  }
}

}  // namespace

void Check(std::string_view input) {
  if (const auto host = rules::ParseHost(input)) CheckHost(*host);
  if (const auto pattern = Attempt([&] { return rules::ParseHostPattern(input); })) {
    CheckPattern(*pattern, input);
  }
}

}  // namespace evpack::fuzz
