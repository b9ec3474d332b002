#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "evpack/v1/fence.pb.h"

namespace evpack::v1 {
class Request;
}

namespace evpack::rules {

struct Node;

// One host, port, protocol, method and path.
struct Destination {
  // A normalised name or address.
  std::string host;
  uint32_t port = 0;
  v1::Protocol protocol = v1::PROTOCOL_TCP;
  std::string method;
  std::string path;
};

// An exact set of destinations. It is immutable, cheap to copy, and safe to share between threads.
//
// Names and addresses are distinct hosts, and only names have lookups. Methods and paths narrow TCP
// alone. CONNECT is a method like any other. Combining or comparing sets throws Error, in bounded
// time and memory, if thousands of rules cut across thousands of others (see diagram.h).
class DestinationSet {
 public:
  // The empty set.
  DestinationSet();
  // From a diagram over the keys of dimensions.h.
  explicit DestinationSet(std::shared_ptr<const Node> root);
  static DestinationSet All();
  // These throw Error for a pattern that is malformed or ambiguous.
  static DestinationSet Of(const v1::Destinations& product);
  static DestinationSet Of(const google::protobuf::RepeatedPtrField<v1::Destinations>& products);
  // Everything that a request could have touched: all methods if it names none, and all paths if
  // it names none, is a tunnel, or has a path that a server could read as another. Nothing if its
  // host, port or protocol is malformed or ambiguous.
  static std::optional<DestinationSet> Touched(const v1::Request& request);
  static DestinationSet Union(std::vector<DestinationSet> sets);

  DestinationSet operator|(const DestinationSet& other) const;
  DestinationSet operator&(const DestinationSet& other) const;
  DestinationSet operator-(const DestinationSet& other) const;

  bool Empty() const;
  // The method and path are taken as they are; an empty one stands for all.
  bool Contains(const Destination& destination) const;
  bool Contains(const DestinationSet& other) const;
  bool Intersects(const DestinationSet& other) const;

  // A member, always the same one, and as ordinary as can be: a name, TCP, 443, GET, `/`.
  std::optional<Destination> Member() const;
  // The member of a set that is not empty, with only the parts that matter: `a.example:443`,
  // `POST a.example:443/api`, `[2001:db8::1]:53/udp`, `a lookup of a.example`.
  std::string Example() const;

 private:
  std::shared_ptr<const Node> root_;
};

}  // namespace evpack::rules
