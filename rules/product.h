#pragma once

#include <cstddef>
#include <initializer_list>
#include <string_view>

#include "evpack/v1/fence.pb.h"
#include "rules/diagram.h"

// Reads v1::Destinations into diagrams.
namespace evpack::rules {

inline constexpr size_t kMaxMethodSize = 64;
inline constexpr size_t kMaxPathPrefixSize = 2048;

// A token of RFC 9110, within the limit.
bool IsMethod(std::string_view text);
std::string UpperMethod(std::string_view method);

// These throw Error for a pattern that is malformed or ambiguous.
Diagram ReadProduct(const v1::Destinations& product);
Diagram ReadProducts(const google::protobuf::RepeatedPtrField<v1::Destinations>& products,
                     Combiner& combiner);
// A product of these alone. An empty list means "any".
Diagram ProductOf(std::initializer_list<const char*> hosts,
                  std::initializer_list<v1::Protocol> protocols);

}  // namespace evpack::rules
