#include "rules/destination_set.h"

#include <algorithm>
#include <utility>

#include "evpack/v1/activity.pb.h"
#include "rules/diagram.h"
#include "rules/dimensions.h"
#include "rules/host.h"
#include "rules/product.h"
#include "rules/url_path.h"

namespace evpack::rules {
namespace {

bool IsService(const Host& host, v1::Protocol protocol, uint32_t port) {
  if (protocol == v1::PROTOCOL_DNS) {
    return host.kind == Host::Kind::kName && (port == kLookupPort || port == 0);
  }
  if (protocol == v1::PROTOCOL_OTHER) return true;
  return (protocol == v1::PROTOCOL_TCP || protocol == v1::PROTOCOL_UDP) && port >= 1 &&
         port <= kMaxPort;
}

Diagram TouchedPaths(std::string_view path) {
  if (!IsPlainUrlPath(path)) return Whole();
  const std::string_view certain = CertainPart(path);
  if (certain.size() < path.size()) return PathsStartingWith({certain});
  return Point(std::string(PathKey(path)), Whole());
}

Diagram TouchedMethods(const v1::Request& request) {
  const std::string upper = UpperMethod(request.method());
  const Diagram paths = upper == "CONNECT" ? Whole() : TouchedPaths(request.path());
  if (!IsMethod(request.method())) return AnyKey(paths);
  // `post` is not POST, but some servers take it so.
  return FromIntervals({Only(request.method(), paths), Only(upper, paths)});
}

}  // namespace

DestinationSet::DestinationSet() = default;

DestinationSet::DestinationSet(Diagram root) : root_(std::move(root)) {}

DestinationSet DestinationSet::All() {
  static const DestinationSet all(ProductOf({}, {}));
  return all;
}

DestinationSet DestinationSet::Of(const v1::Destinations& product) {
  return DestinationSet(ReadProduct(product));
}

DestinationSet DestinationSet::Of(
    const google::protobuf::RepeatedPtrField<v1::Destinations>& products) {
  Combiner combiner;
  return DestinationSet(ReadProducts(products, combiner));
}

std::optional<DestinationSet> DestinationSet::Touched(const v1::Request& request) {
  const std::optional<Host> host = ParseHost(request.host());
  const v1::Protocol protocol = request.protocol();
  if (!host || IsNat64(*host) || !IsService(*host, protocol, request.port())) return std::nullopt;
  const uint32_t port = PortAt(ServiceKey(protocol, request.port()));
  const Diagram methods = protocol == v1::PROTOCOL_TCP ? TouchedMethods(request) : Whole();
  return DestinationSet(
      Point(HostKey(*host), FromIntervals({Ports(protocol, port, port, methods)})));
}

DestinationSet DestinationSet::Union(std::vector<DestinationSet> sets) {
  std::vector<Diagram> diagrams;
  diagrams.reserve(sets.size());
  for (DestinationSet& set : sets) diagrams.push_back(std::move(set.root_));
  return DestinationSet(Combiner().Union(std::move(diagrams)));
}

DestinationSet DestinationSet::operator|(const DestinationSet& other) const {
  return DestinationSet(Combiner().Union(root_, other.root_));
}

DestinationSet DestinationSet::operator&(const DestinationSet& other) const {
  return DestinationSet(Combiner().Intersection(root_, other.root_));
}

DestinationSet DestinationSet::operator-(const DestinationSet& other) const {
  return DestinationSet(Combiner().Difference(root_, other.root_));
}

bool DestinationSet::Empty() const { return !root_; }

bool DestinationSet::Contains(const Destination& destination) const {
  const std::optional<Host> host = ParseHost(destination.host);
  if (!host || !IsService(*host, destination.protocol, destination.port)) return false;
  const Diagram& methods =
      Find(Find(root_, HostKey(*host)), ServiceKey(destination.protocol, destination.port));
  if (!methods) return false;
  const auto has_path = [&](const Diagram& paths) {
    if (!destination.path.starts_with('/')) return paths == Whole();
    return Find(paths, PathKey(destination.path)) != nullptr;
  };
  if (destination.method.empty()) return std::ranges::all_of(methods->steps, has_path, &Step::rest);
  return has_path(Find(methods, destination.method));
}

bool DestinationSet::Contains(const DestinationSet& other) const {
  return Combiner().Contains(root_, other.root_);
}

bool DestinationSet::Intersects(const DestinationSet& other) const {
  return Combiner().Intersects(root_, other.root_);
}

}  // namespace evpack::rules
