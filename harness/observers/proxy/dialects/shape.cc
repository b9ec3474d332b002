#include "harness/observers/proxy/dialects/shape.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace evpack::harness::dialects {
namespace {

// Names the innermost field, once the object that has it has caught this.
struct WrongType : Error {
  using Error::Error;
};

void RequireType(bool holds, const char* type) {
  if (!holds) throw WrongType(type);
}

const std::string& RequireText(const Json& value) {
  RequireType(value.is_string(), "a string");
  return value.get_ref<const std::string&>();
}

bool HoldsOnlyScalars(const Json& value) {
  if (!value.is_array()) return !value.is_object();
  return std::all_of(value.begin(), value.end(), HoldsOnlyScalars);
}

class ObjectShape {
 public:
  ObjectShape(std::string_view inert, std::initializer_list<Named> fields, Shape then, bool proto)
      : then_(std::move(then)) {
    const auto add = [&](std::string_view name, Member member) {
      if (const std::string snake = SnakeCase(name); proto && snake != name) {
        members_[snake] = member;
        member.twin = snake;
      }
      members_[std::string(name)] = std::move(member);
    };
    for (const std::string_view name : Split(inert, ' ')) {
      if (name.starts_with('*')) {
        add(name.substr(1), {});
      } else if (!name.empty()) {
        add(name, {.scalars = true});
      }
    }
    for (const Named& field : fields) {
      for (const std::string_view name : Split(field.names, ' ')) add(name, {.shape = field.shape});
    }
  }

  void operator()(const Json& object, Offer& offer) const {
    RequireType(object.is_object(), "an object");
    for (const auto& [key, value] : object.get_ref<const Json::object_t&>()) {
      const auto found = members_.find(key);
      if (found == members_.end()) {
        if (!value.is_null() || MayFoldToMember(key)) offer.Unknown("field", key);
        continue;
      }
      const Member& member = found->second;
      if (!member.twin.empty() && object.contains(member.twin)) {
        Fail("the body has both `{}` and `{}`", key, member.twin);
      }
      if (value.is_null()) continue;
      if (member.scalars && !HoldsOnlyScalars(value)) offer.Unknown("object in the field", key);
      try {
        if (member.shape) member.shape(value, offer);
      } catch (const WrongType& type) {
        Fail("expected {} in `{}`", type.what(), key);
      }
    }
    if (then_) then_(object, offer);
  }

 private:
  struct Member {
    Shape shape;
    bool scalars = false;
    // Its other spelling.
    std::string twin;
  };

  // To a server that ignores case, as Go's do, a null under such a key erases the member.
  bool MayFoldToMember(const std::string& key) const {
    return members_.contains(Lower(key)) ||
           std::any_of(key.begin(), key.end(), [](unsigned char c) { return c > 0x7f; });
  }

  std::map<std::string, Member> members_;
  Shape then_;
};

}  // namespace

Shape Fields(std::string_view inert, std::initializer_list<Named> fields, Shape then) {
  return ObjectShape(inert, fields, std::move(then), false);
}

Shape ProtoFields(std::string_view inert, std::initializer_list<Named> fields, Shape then) {
  return ObjectShape(inert, fields, std::move(then), true);
}

Shape ByType(std::string_view kind, std::initializer_list<Named> types, std::string_view usual) {
  std::map<std::string_view, Shape> shapes;
  for (const Named& type : types) {
    for (const std::string_view name : Split(type.names, ' ')) shapes[name] = type.shape;
  }
  return [kind, usual, shapes = std::move(shapes)](const Json& object, Offer& offer) {
    RequireType(object.is_object(), "an object");
    const Json& given = At(object, "type");
    RequireType(given.is_null() || given.is_string(), "a string as `type`");
    const std::string_view type = given.is_null() ? usual : TextAt(object, "type");
    const auto found = shapes.find(type);
    if (found == shapes.end()) return offer.Unknown(fmt::format("{} type", kind), type);
    found->second(object, offer);
  };
}

Shape ListOf(Shape element) {
  return [element = std::move(element)](const Json& list, Offer& offer) {
    RequireType(list.is_array(), "a list");
    for (const Json& value : list) element(value, offer);
  };
}

Shape OneOrListOf(Shape element) {
  return [element = std::move(element)](const Json& value, Offer& offer) {
    if (!value.is_array()) return element(value, offer);
    for (const Json& each : value) element(each, offer);
  };
}

Shape TextOr(Shape other) {
  return [other = std::move(other)](const Json& value, Offer& offer) {
    if (!value.is_string()) other(value, offer);
  };
}

Shape Both(Shape first, Shape second) {
  return [first = std::move(first), second = std::move(second)](const Json& value, Offer& offer) {
    first(value, offer);
    second(value, offer);
  };
}

Shape SandboxTool(const char* name) {
  return [name](const Json&, Offer& offer) { offer.Sandbox(name); };
}

Shape ProviderTool(const char* tool) {
  return [tool](const Json&, Offer& offer) { offer.Provider(tool); };
}

Shape ReachingAll(const char* tool) {
  return [tool](const Json&, Offer& offer) { offer.ReachesAll(tool); };
}

Shape Switch(const char* tool) {
  return [tool](const Json& value, Offer& offer) {
    Boolean(value, offer);
    if (value.get<bool>()) offer.Provider(tool);
  };
}

void NamedTool(const Json& value, Offer& offer) { offer.Sandbox(TextAt(value, "name")); }

void OfferWithDomains(const char* tool, const Json& holder, Offer& offer) {
  const auto domains = ListAt(holder, "allowed_domains");
  if (domains.empty()) offer.ReachesAll(tool);
  for (const Json& domain : domains) offer.ReachesDomain(tool, RequireText(domain));
}

void Boolean(const Json& value, Offer&) { RequireType(value.is_boolean(), "true or false"); }

void Url(const Json& value, Offer& offer) {
  const std::string& url = RequireText(value);
  if (!url.starts_with("data:")) offer.ReachesUrl(kUrlFetch, url);
}

void DataOrUrl(const Json& value, Offer& offer) {
  const std::string& text = RequireText(value);
  if (text.find(':') != text.npos || text.find('.') != text.npos) Url(value, offer);
}

void McpUrl(const Json& value, Offer& offer) { offer.ReachesUrl(kMcp, RequireText(value)); }

std::string SnakeCase(std::string_view camel_case) {
  std::string snake;
  for (const char c : camel_case) {
    const bool capital = c >= 'A' && c <= 'Z';
    if (capital) snake += '_';
    snake += capital ? static_cast<char>(c - 'A' + 'a') : c;
  }
  return snake;
}

}  // namespace evpack::harness::dialects
