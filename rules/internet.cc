#include "rules/internet.h"

#include "base/text.h"
#include "rules/product.h"

namespace evpack::rules {
namespace {

// Of IPv6, all but global unicast, which leaves out mapped and NAT64 addresses too; and Teredo and
// 6to4, which wrap an IPv4 address. The model reads both lists.
constexpr std::string_view kSpecialRanges =
    "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 "
    "192.168.0.0/16 198.18.0.0/15 224.0.0.0/3 ::/3 4000::/2 8000::/1 2001::/32 2002::/16";
constexpr std::string_view kLocalNames =
    "* **.localhost **.localdomain **.local **.internal **.home.arpa **.lan **.svc";

DestinationSet ConnectionsTo(std::string_view hosts) {
  v1::Destinations product;
  for (const std::string_view host : Split(hosts, ' ')) product.add_hosts(std::string(host));
  for (const v1::Protocol protocol : {v1::PROTOCOL_TCP, v1::PROTOCOL_UDP, v1::PROTOCOL_OTHER})
    product.add_protocols(protocol);
  return DestinationSet::Of(product);
}

}  // namespace

bool IsPublicAddress(const Host& address) {
  return address.kind != Host::Kind::kName &&
         PublicInternet().Contains(Destination{address.text, 0, v1::PROTOCOL_OTHER});
}

bool IsLoopback(const Host& host) {
  return host.kind == Host::Kind::kIpv4 ? host.address[0] == 127 : host.text == "::1";
}

const DestinationSet& LocalNames() {
  static const DestinationSet kSet = ConnectionsTo(kLocalNames);
  return kSet;
}

const DestinationSet& PublicInternet() {
  static const DestinationSet kSet =
      DestinationSet::All() - ConnectionsTo(kSpecialRanges) - LocalNames();
  return kSet;
}

const DestinationSet& UnlistedName() {
  static const DestinationSet kSet(ProductOf({"unlisted.invalid"}, {v1::PROTOCOL_TCP}));
  return kSet;
}

}  // namespace evpack::rules
