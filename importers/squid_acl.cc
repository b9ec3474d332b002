#include "importers/squid_acl.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "importers/squid_values.h"

namespace evpack::importers::squid {
namespace {

using rules::DestinationSet;

constexpr int kMaxNesting = 64;

std::string NameOf(const Word& test) {
  return Lower(std::string_view(test.text).substr(test.text.starts_with('!') ? 1 : 0));
}

bool IsGroup(std::string_view type) { return type == "all-of" || type == "any-of"; }

Match Bounded(const HostBounds& bounds, const std::string& doubt) {
  return Or(Hosts(bounds.sure), Hosts(bounds.possible, doubt));
}

DestinationSet HostSet(const std::vector<std::string>& hosts) { return SetOf(Hosts(hosts)); }

Match Source(const HostBounds& bounds, const std::vector<std::string>& ranges,
             const std::string& name) {
  const bool client = !ranges.empty();
  const auto clients = client ? HostSet(ranges) : HostSet({"0.0.0.0/0", "::/0"});
  const DestinationSet sure = HostSet(bounds.sure);
  if (sure.Contains(clients)) return {Everything()};
  if (!(sure | HostSet(bounds.possible)).Intersects(clients)) return {};
  return {Everything(client ? "whether " + name + " holds the client"
                            : "the client's address (--as src=ADDRESS), for " + name)};
}

// `dst` matches a name if it holds any one of the name's addresses.
Match Resolved(const HostBounds& bounds, View view, const std::string& name) {
  const DestinationSet sure = HostSet(bounds.sure);
  if (sure.Contains(HostSet({"0.0.0.0/0", "::/0"}))) return Hosts({"**"});
  const DestinationSet held = sure | HostSet(bounds.possible);
  if (held.Empty()) return {};
  static const DestinationSet not_public = HostSet(
      {"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12",
       "192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24", "192.168.0.0/16", "198.18.0.0/15",
       "198.51.100.0/24", "203.0.113.0/24", "224.0.0.0/3", "::/3", "2001:db8::/32", "f000::/4"});
  const std::string doubt = "what the name resolves to, for " + name;
  if (view == View::kAny || !not_public.Contains(held)) return Hosts({"**"}, doubt);
  return Hosts({"*", "**.localhost", "**.localdomain", "**.local", "**.internal", "**.lan",
                "**.home.arpa", "**.svc"},
               doubt);
}

Match Listed(const std::vector<std::string>& list,
             google::protobuf::RepeatedPtrField<std::string>* (v1::Destinations::*field)()) {
  if (list.empty()) return {};
  Match match{Everything()};
  (match[0].match.*field)()->Add(list.begin(), list.end());
  return match;
}

Match Tunnels() { return Listed({"CONNECT"}, &v1::Destinations::mutable_methods); }

// A tunnel has no scheme, and any other request has the one that its client chose.
Match Schemes(const std::vector<Word>& values, View view, const std::string& name) {
  const auto has = [&](std::string_view list) {
    return std::ranges::any_of(values,
                               [&](const Word& value) { return Among(Lower(value.text), list); });
  };
  const std::string doubt = "the URL's scheme, for " + name;
  Match match;
  if (has("none authority_form unknown")) match = And(Tunnels(), {Everything(doubt)});
  if (view == View::kOrdinary) return has("http") ? Or(match, Not(Tunnels())) : match;
  return Or(match, And(Not(Tunnels()), {Everything(doubt)}));
}

// `-i` and `+i` last to the end of their line.
HostBounds Regexes(const std::vector<std::vector<Word>>& lines) {
  HostBounds all;
  for (const auto& line : lines) {
    bool ignore_case = false;
    for (const Word& value : line) {
      if (Among(value.text, "-i +i")) {
        ignore_case = value.text == "-i";
      } else if (!value.text.empty()) {
        const HostBounds one = RegexHosts(value.text, ignore_case);
        auto& sure = value.doubt.empty() ? all.sure : all.possible;
        sure.insert(sure.end(), one.sure.begin(), one.sure.end());
        all.possible.insert(all.possible.end(), one.possible.begin(), one.possible.end());
      }
    }
  }
  for (auto* list : {&all.sure, &all.possible}) {
    std::ranges::sort(*list);
    list->erase(std::unique(list->begin(), list->end()), list->end());
  }
  return all;
}

// A tunnel's URL is `host:port`, with no scheme and no path.
bool NeedsSlash(const Word& value) {
  const std::string& text = value.text;
  const size_t slash = text.find('/');
  return Among(text, "-i +i") ||
         (slash < text.find_first_of("[({") && text.find('|') == std::string::npos &&
          text.find_first_of("*?{", slash) != slash + 1);
}

unsigned EffectsOf(std::string_view type, bool no_lookup) {
  if (Among(type, "proxy_auth proxy_auth_regex max_user_ip external")) return kChallenges;
  if (type == "proto") return kVaries;
  if (no_lookup) return 0;
  if (Among(type, "dst dst_as")) return kLooksUpNames | kVaries;
  return Among(type, "dstdomain dstdom_regex") ? kLooksUpAddresses : 0;
}

}  // namespace

Acls::Acls(Conf& conf, std::vector<std::string> clients)
    : conf_(conf), clients_(std::move(clients)) {
  for (const std::string_view line :
       {"all src all", "localhost src 127.0.0.1 ::1", "connect method CONNECT",
        "to_localhost dst 127.0.0.0/8 0.0.0.0 ::1 ::", "to_linklocal dst 169.254.0.0/16 fe80::/10",
        "manager url_regex"}) {
    const auto words = Split(line, ' ');
    Define({"acl", {words.begin(), words.end()}, {}});
  }
}

void Acls::Define(const Directive& directive) {
  if (directive.words.size() < 2) {
    Fail("{}: this ACL has no type; write `acl NAME TYPE VALUE...`", FileAndLine(directive.origin));
  }
  const std::string name = Lower(directive.words[0]);
  const std::string& type = directive.words[1];
  // Squid passes over this line from before `manager` was built in.
  if (name == "manager" && type == "proto") return;
  std::vector<Word> values = conf_.Values(directive, 2);
  if (IsGroup(type)) Check(values);
  Acl& acl = acls_[name];
  if (!acl.type.empty() && acl.type != type) {
    Fail("{}: the ACL {} already has the type {}; give this one another name",
         FileAndLine(directive.origin), Printable(directive.words[0]), Printable(acl.type));
  }
  acl.type = type;
  TakeFlags(acl, values);
  acl.lines.push_back(std::move(values));
}

// `-n` holds for the whole ACL. `-i` and `+i` stay among a regular expression's values.
void Acls::TakeFlags(Acl& acl, std::vector<Word>& values) {
  if (!Among(acl.type, "src dst dstdomain dstdom_regex port method proto url_regex")) return;
  auto value = values.begin();
  while (value != values.end() && (value->text.starts_with('-') || value->text.starts_with('+'))) {
    const Word flag = *value;
    if (Among(flag.text, "-i +i") && acl.type.ends_with("_regex")) {
      ++value;
      continue;
    }
    value = values.erase(value);
    if (flag.text == "--") return;
    if (Among(flag.text, "-n +n") && acl.type.starts_with("dst")) {
      acl.no_lookup = flag.text == "-n";
    } else if (Among(flag.text, "-i +i -n")) {
      conf_.Warn(flag.origin, fmt::format("Squid 5 refuses {} for {}", flag.text, acl.type));
    } else {
      Fail("{}: {} has no flag {}; put `--` before a value that looks like one",
           FileAndLine(flag.origin), acl.type, Printable(flag.text));
    }
  }
}

void Acls::Check(const std::vector<Word>& tests) const {
  if (!conf_.unread().empty()) return;
  for (const Word& test : tests) {
    if (test.text.empty() || acls_.contains(NameOf(test))) continue;
    Fail("{}: no ACL is named {}; define it above this line", FileAndLine(test.origin),
         Printable(NameOf(test)));
  }
}

std::vector<Word> Acls::Tests(const Directive& directive, size_t first) {
  std::vector<Word> tests = conf_.Values(directive, first);
  Check(tests);
  return tests;
}

bool Acls::Defines(const Word& test) const { return acls_.contains(NameOf(test)); }

unsigned Acls::Effects(const Word& test) const {
  unsigned effects = 0;
  std::vector<std::string> pending{NameOf(test)};
  std::set<std::string> seen;
  while (!pending.empty()) {
    const auto found = acls_.find(pending.back());
    pending.pop_back();
    if (found == acls_.end()) return kLooksUpNames | kLooksUpAddresses | kChallenges;
    const Acl& acl = found->second;
    effects |= EffectsOf(acl.type, acl.no_lookup);
    if (!IsGroup(acl.type) || !seen.insert(found->first).second) continue;
    for (const auto& line : acl.lines) {
      for (const Word& member : line) pending.push_back(NameOf(member));
    }
  }
  return effects;
}

Match Acls::Matches(const Word& test, View view) {
  if (!test.doubt.empty()) return {Everything(test.doubt)};
  const auto found = acls_.find(NameOf(test));
  if (found == acls_.end())
    return {Everything(test.text + ", which no file that was read defines")};
  if (!IsGroup(found->second.type) && (Effects(test) & kVaries) == 0) view = View::kAny;
  std::optional<Match>& match = found->second.matches.at(static_cast<size_t>(view));
  if (!match) {
    if (++depth_ > kMaxNesting) {
      Fail("{}: the ACL {} holds itself, or nests over {} deep; flatten it",
           FileAndLine(test.origin), Printable(found->first), kMaxNesting);
    }
    match = Evaluate(found->second, found->first, view);
    --depth_;
  }
  return test.text.starts_with('!') ? Not(*match) : *match;
}

// The lines of `all-of` are alternatives.
Match Acls::Combine(const Acl& acl, View view) {
  Match any;
  for (const auto& line : acl.lines) {
    const bool all = acl.type == "all-of";
    Match one = all ? Match{Everything()} : Match{};
    for (const Word& test : line) {
      one = all ? And(one, Matches(test, view)) : Or(std::move(one), Matches(test, view));
    }
    any = Or(std::move(any), one);
  }
  return any;
}

Match Acls::Evaluate(const Acl& acl, const std::string& name, View view) {
  if (IsGroup(acl.type)) return Combine(acl, view);
  const std::string label = fmt::format("the {} ACL {}", acl.type, name);
  std::vector<Word> values;
  for (const auto& line : acl.lines) values.insert(values.end(), line.begin(), line.end());
  const auto unknown = std::ranges::find(values, "", &Word::text);
  Match match = unknown == values.end() ? Match{} : Match{Everything(unknown->doubt)};
  const auto doubted = std::ranges::find_if(values, [](auto& word) { return !word.doubt.empty(); });
  const std::string doubt = doubted == values.end() ? "a value of " + label : doubted->doubt;

  if (acl.type == "src") return Or(match, Source(Addresses(values, conf_), clients_, label));
  if (acl.type == "dst") {
    const HostBounds bounds = Addresses(values, conf_);
    if (!acl.no_lookup) match = Or(match, Resolved(bounds, view, label));
    return Or(Bounded(bounds, doubt), match);
  }
  if (Among(acl.type, "dstdomain dstdom_regex")) {
    const HostBounds bounds = acl.type == "dstdomain" ? Domains(values, conf_) : Regexes(acl.lines);
    match = Or(Bounded(bounds, doubt), match);
    if (acl.no_lookup || values.empty()) return match;
    return Or(match, Hosts({"0.0.0.0/0", "::/0"},
                           "the address's reverse name, as " + label + " has no -n"));
  }
  if (doubted != values.end()) return {Everything(doubt)};
  if (acl.type == "port") return Listed(Ports(values), &v1::Destinations::mutable_ports);
  if (acl.type == "method") return Listed(Methods(values), &v1::Destinations::mutable_methods);
  if (acl.type == "proto") return Schemes(values, view, label);
  if (name == "manager" && values.empty()) {
    return And(Not(Tunnels()), Listed({"/squid-internal-mgr/"}, &v1::Destinations::mutable_paths));
  }
  match = {Everything(label)};
  const bool no_tunnel = acl.type == "url_regex" && std::ranges::all_of(values, NeedsSlash);
  return no_tunnel ? And(match, Not(Tunnels())) : match;
}

}  // namespace evpack::importers::squid
