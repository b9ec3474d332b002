#pragma once

#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>

#include "harness/observers/proxy/dialects/json.h"
#include "harness/observers/proxy/dialects/tools.h"

// The terms in which a dialect lists all that a request may hold. A field that is null is absent.
namespace evpack::harness::dialects {

// Reads a value into the offer. What it does not list is unknown, and a wrong type throws Error.
using Shape = std::function<void(const Json&, Offer&)>;

struct Named {
  // One or more, separated by spaces.
  std::string_view names;
  Shape shape;
};

// An object. The fields in `inert` make the provider do nothing: each holds scalars, or anything at
// all if `*` is before its name. `then` reads the whole object once its fields are read.
Shape Fields(std::string_view inert, std::initializer_list<Named> fields = {}, Shape then = {});
// Likewise, with names in camelCase that may also come in snake_case.
Shape ProtoFields(std::string_view inert, std::initializer_list<Named> fields = {},
                  Shape then = {});
// An object whose `type` picks its shape, in which `type` must be listed too. `kind` is what to
// call an unknown one, and `usual` is the type of one that has none.
Shape ByType(std::string_view kind, std::initializer_list<Named> types,
             std::string_view usual = "");

Shape ListOf(Shape element);
Shape OneOrListOf(Shape element);
// A string, which is inert, or else `other`.
Shape TextOr(Shape other);
Shape Both(Shape first, Shape second);

// These offer a tool, whatever the value.
Shape SandboxTool(const char* name);
Shape ProviderTool(const char* tool);
Shape ReachingAll(const char* tool);
// A boolean that offers the tool if true.
Shape Switch(const char* tool);
// An object whose `name` is that of a tool in the sandbox.
void NamedTool(const Json& value, Offer& offer);
// Offers the tool, which reaches the `allowed_domains` of `holder`, or all if it has none.
void OfferWithDomains(const char* tool, const Json& holder, Offer& offer);

void Boolean(const Json& value, Offer& offer);
// A URL for the provider to fetch, unless it is a `data:` URL.
void Url(const Json& value, Offer& offer);
// Base64 or a file's id, in whose place some servers take a URL.
void DataOrUrl(const Json& value, Offer& offer);
void McpUrl(const Json& value, Offer& offer);

std::string SnakeCase(std::string_view camel_case);

}  // namespace evpack::harness::dialects
