#include <algorithm>
#include <set>
#include <span>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "importers/build.h"
#include "importers/squid_acl.h"

namespace evpack::importers {
namespace squid {
namespace {

using rules::DestinationSet;

// An `http_access` line.
struct Access {
  v1::Action action;
  std::vector<Word> tests;
  v1::Origin origin;
};

void Write(v1::Exit& exit, v1::Action action, const Term& term, const v1::Origin& origin) {
  v1::Rule& rule = AddRule(exit, action, origin);
  *rule.add_match() = term.match;
  rule.mutable_except()->Add(term.except.begin(), term.except.end());
  rule.set_uncertain(term.doubt);
}

Match Sure(Match match) {
  std::erase_if(match, [](const Term& term) { return !term.doubt.empty(); });
  return match;
}

Match AllOf(Acls& acls, std::span<const Word> tests, View view) {
  Match match{Everything()};
  for (const Word& test : tests) match = And(match, acls.Matches(test, view));
  return match;
}

// What lets more pass is judged on any request, and what lets less pass on ordinary ones.
void WriteAccess(Acls& acls, const Access& access, const Match& any, v1::Exit& exit) {
  const std::span tests(access.tests);
  for (size_t i = 0; i < tests.size(); ++i) {
    if ((acls.Effects(tests[i]) & kChallenges) == 0) continue;
    for (const Term& term :
         And(AllOf(acls, tests.first(i), View::kOrdinary),
             {Everything("the password that " + tests[i].text + " may ask for")})) {
      Write(exit, v1::ACTION_DENY, term, access.origin);
    }
    break;
  }
  const bool allows = access.action == v1::ACTION_ALLOW;
  const bool varies = std::ranges::any_of(
      tests, [&](const Word& test) { return (acls.Effects(test) & kVaries) != 0; });
  const Match ordinary = varies ? AllOf(acls, tests, View::kOrdinary) : any;
  const Match sure = Sure(allows ? ordinary : any);
  for (const Term& term : sure) Write(exit, access.action, term, access.origin);
  const DestinationSet decided = SetOf(sure);
  for (Term term : allows ? any : ordinary) {
    if ((!varies && term.doubt.empty()) || decided.Contains(SetOf(term))) continue;
    if (term.doubt.empty()) term.doubt = "the scheme, or what the name resolves to";
    Write(exit, access.action, term, access.origin);
  }
}

bool OnlyHosts(const v1::Destinations& product) {
  return product.ports().empty() && product.methods().empty() && product.paths().empty();
}

// The lookups for a term's hosts: all that it could cause, or with `least`, those of which it
// holds every request.
std::optional<Term> Lookups(const Term& term, bool least) {
  if (least && !(OnlyHosts(term.match) && std::ranges::all_of(term.except, OnlyHosts))) return {};
  const auto lookups = [](const v1::Destinations& product) {
    v1::Destinations names;
    *names.mutable_hosts() = product.hosts();
    names.add_protocols(v1::PROTOCOL_DNS);
    return names;
  };
  Term result{lookups(term.match), {}, term.doubt};
  for (const v1::Destinations& product : term.except) {
    if (OnlyHosts(product)) result.except.push_back(lookups(product));
  }
  if (SetOf(result).Empty()) return {};
  return result;
}

// A growing union that is worked out only when it is asked for, which few configurations do.
class Requests {
 public:
  void Add(const Term& term) { pending_.push_back(term); }
  const DestinationSet& Set() {
    if (!pending_.empty()) set_ = set_ | SetOf(std::exchange(pending_, {}));
    return set_;
  }

 private:
  DestinationSet set_;
  Match pending_;
};

// Follows the rules in order, to find what Squid looks up before it has decided.
class Resolver {
 public:
  explicit Resolver(Acls& acls) : acls_(acls) {}

  // `match` is what the rule matches of any request.
  void Add(const Access& access, const Match& match) {
    const std::span tests(access.tests);
    for (size_t i = 0; i < tests.size(); ++i) {
      const unsigned effects = acls_.Effects(tests[i]);
      if (effects == 0) continue;
      const Match reached = AllOf(acls_, tests.first(i), View::kAny);
      if ((effects & kLooksUpNames) != 0) AddNames(reached, tests[i]);
      if ((effects & kLooksUpAddresses) != 0) AddAddresses(reached, tests[i]);
      if ((effects & kChallenges) != 0) maybe_decided_.Add(Everything());
    }
    for (const Term& term : match) {
      maybe_decided_.Add(term);
      if (!term.doubt.empty()) continue;
      decided_.Add(term);
      if (access.action != v1::ACTION_DENY) continue;
      if (auto spared = Lookups(term, true)) {
        spared_.emplace_back(*std::move(spared), access.origin);
        spared_requests_.Add(term);
      }
    }
  }

  // Squid tests the ACLs of some directives on requests that `http_access` denies, too.
  void AddOther(const Directive& directive) {
    if (!Among(directive.name,
               "access_log cache_access_log client_delay_access clientside_mark clientside_tos "
               "delay_access follow_x_forwarded_for http_reply_access log_access "
               "mark_client_connection mark_client_packet note reply_body_max_size "
               "reply_header_access reply_header_add response_delay_pool_access")) {
      return;
    }
    for (const std::string& word : directive.words) {
      const Word test{word, directive.origin, ""};
      const unsigned effects = acls_.Defines(test) ? acls_.Effects(test) : 0;
      const auto add = [&](const std::vector<std::string>& names) {
        const std::string doubt = fmt::format(
            "whether {} tests {} on a denied request, which looks it up", directive.name, word);
        if (const auto lookups = Lookups(Hosts(names, doubt)[0], false)) {
          Write(others_, v1::ACTION_ALLOW, *lookups, directive.origin);
        }
      };
      if ((effects & kLooksUpNames) != 0) add({"**"});
      if ((effects & kLooksUpAddresses) != 0) add({"**.in-addr.arpa", "**.ip6.arpa"});
    }
  }

  void Finish(v1::Fence& fence) {
    if (others_.rules().empty() && reverse_.rules().empty() && names_.rules().empty()) return;
    v1::Exit& exit = AddExit(fence, "squid-dns", v1::Exit::RESOLVER, v1::ACTION_DENY);
    exit.mutable_rules()->MergeFrom(others_.rules());
    exit.mutable_rules()->MergeFrom(reverse_.rules());
    exit.mutable_rules()->MergeFrom(names_.rules());
  }

 private:
  void AddNames(const Match& reached, const Word& test) {
    for (const Term& term : And(reached, Hosts({"**"}))) {
      auto lookups = Lookups(term, false);
      if (!lookups || written_.Contains(SetOf(*lookups))) continue;
      if (decided_.Set().Contains(SetOf(term))) continue;
      for (const auto& [spared, origin] : std::exchange(spared_, {})) {
        Write(names_, v1::ACTION_DENY, spared, origin);
      }
      if (!SurelyReached(term, *lookups)) {
        lookups->doubt =
            fmt::format("whether a request gets as far as {}, which looks it up", test.text);
      } else if (lookups->doubt.empty()) {
        written_ = written_ | SetOf(*lookups);
      }
      Write(names_, v1::ACTION_ALLOW, *lookups, test.origin);
    }
  }

  // Whether an everyday request for each name that is not spared gets as far as the lookup.
  bool SurelyReached(const Term& term, Term names) {
    names.match.set_protocols(0, v1::PROTOCOL_TCP);
    for (v1::Destinations& product : names.except) product.set_protocols(0, v1::PROTOCOL_TCP);
    const DestinationSet open = (SetOf(term) - maybe_decided_.Set()) | spared_requests_.Set();
    for (const auto& [method, port] : {std::pair("CONNECT", "443"), std::pair("GET", "80")}) {
      Term request = names;
      request.match.add_methods(method);
      request.match.add_ports(port);
      if (open.Contains(SetOf(request))) return true;
    }
    return false;
  }

  void AddAddresses(const Match& reached, const Word& test) {
    const DestinationSet addresses = SetOf(Hosts({"0.0.0.0/0", "::/0"}));
    if (!reverse_.rules().empty() || decided_.Set().Contains(SetOf(reached) & addresses)) return;
    const Match zones =
        Hosts({"**.in-addr.arpa", "**.ip6.arpa"},
              "whether it is an address's reverse name, as " + test.text + " has no -n");
    if (const auto lookups = Lookups(zones[0], false)) {
      Write(reverse_, v1::ACTION_ALLOW, *lookups, test.origin);
    }
  }

  Acls& acls_;
  Requests decided_;
  Requests maybe_decided_;
  DestinationSet written_;
  // Names that are denied before any later lookup.
  std::vector<std::pair<Term, v1::Origin>> spared_;
  Requests spared_requests_;
  v1::Exit names_;
  v1::Exit reverse_;
  v1::Exit others_;
};

bool Has(const Directive& directive, std::string_view list) {
  return std::ranges::any_of(
      directive.words, [&](const std::string& word) { return Among(Split(word, '=')[0], list); });
}

// The client's address as the ACLs see it.
std::vector<std::string> AsSeen(std::vector<std::string> clients, Conf& conf) {
  for (const Directive& directive : conf.directives()) {
    if (!clients.empty() && Among(directive.name, "follow_x_forwarded_for proxy_protocol_access") &&
        Has(directive, "allow")) {
      conf.Warn(directive.origin, "a client may state its own address, so `src` proves nothing");
      return {};
    }
  }
  return clients;
}

std::optional<Access> ReadAccess(const Directive& directive, Acls& acls, Conf& conf) {
  if (directive.words.empty() || !Among(directive.words[0], "allow deny")) {
    Fail("{}: http_access needs `allow` or `deny` next, in lower case",
         FileAndLine(directive.origin));
  }
  Access access{directive.words[0] == "allow" ? v1::ACTION_ALLOW : v1::ACTION_DENY,
                acls.Tests(directive, 1), directive.origin};
  if (!access.tests.empty()) return access;
  conf.Warn(directive.origin, "Squid skips a rule that names no ACL; add `all`");
  return std::nullopt;
}

void WarnOfHiddenRequests(const Directive& directive, Conf& conf) {
  const auto& words = directive.words;
  // After the place come options, or else the name of a format, and then ACLs.
  const auto plain = std::ranges::count_if(words, [](const std::string& word) {
    return word.find('=') == std::string::npos && word != "all";
  });
  const bool options = words.size() > 1 && words[1].find('=') != std::string::npos;
  if (!words.empty() && Among(words[0], "none /dev/null stdio:/dev/null")) {
    conf.Warn(directive.origin, "this keeps requests out of the access log; log every request");
  } else if (directive.name == "log_access" || plain > (options ? 1 : 2)) {
    conf.Warn(directive.origin, "ACLs keep some requests out of this log; log every request");
  }
}

// Any directive but `acl` and `http_access`. Its words may hold a password, so none is recorded.
void ReadSetting(const Directive& directive, Conf& conf, v1::Network& network, v1::Exit& exit) {
  const std::string& name = directive.name;
  const std::string words = Join(directive.words, " ");
  if (Among(name, "access_log cache_access_log log_access")) {
    WarnOfHiddenRequests(directive, conf);
  } else if (Among(name, "http_port https_port")) {
    if (!Has(directive, "intercept transparent tproxy accel vhost vport defaultsite ssl-bump")) {
      return;
    }
    AddUnmodelled(*network.mutable_unmodelled(), name + " that intercepts, accelerates or bumps",
                  directive.origin);
  } else if (Among(name, "miss_access adapted_http_access never_direct")) {
    if (words == (name == "never_direct" ? "deny all" : "allow all")) return;
    Write(exit, v1::ACTION_DENY, Everything(name), directive.origin);
  } else if (Among(name,
                   "icp_port htcp_port snmp_port icap_enable ecap_enable dns_defnames "
                   "dns_multicast_local") &&
             Among(words, "0 off")) {
    return;
  } else if (name != "follow_x_forwarded_for" && !IsHarmless(name)) {
    const bool word = name.find_first_not_of("abcdefghijklmnopqrstuvwxyz_2") == std::string::npos;
    AddUnmodelled(*network.mutable_unmodelled(),
                  word ? "the directive " + name : "a line that is no directive", directive.origin);
  }
}

}  // namespace

Imported ImportFor(Conf& conf, std::vector<std::string> clients) {
  const bool for_anyone = clients.empty();
  Acls acls(conf, AsSeen(std::move(clients), conf));
  Imported imported;
  v1::Fence& fence = AddFence(imported, "squid", "squid");
  v1::Network& network = *fence.mutable_network();
  v1::Exit& exit = AddExit(fence, "squid", v1::Exit::PROXY, v1::ACTION_DENY);
  std::vector<Access> accesses;
  for (const Directive& directive : conf.directives()) {
    if (directive.name == "acl") {
      acls.Define(directive);
    } else if (directive.name != "http_access") {
      ReadSetting(directive, conf, network, exit);
    } else if (auto access = ReadAccess(directive, acls, conf)) {
      accesses.push_back(*std::move(access));
    }
    if (directive.conditional && Among(directive.name, "acl http_access")) {
      AddUnmodelled(*network.mutable_unmodelled(),
                    directive.name + " under an `if` that cannot be decided", directive.origin);
    }
  }
  for (const Warning& gap : conf.unread()) {
    AddUnmodelled(*network.mutable_unmodelled(), gap.message, gap.origin);
  }
  // What is not modelled may refuse a request as well as pass one.
  if (!network.unmodelled().empty()) {
    const v1::Unmodelled& first = network.unmodelled(0);
    Write(exit, v1::ACTION_DENY, Everything(first.what()), first.origin());
  }

  Resolver resolver(acls);
  for (const Access& access : accesses) {
    const Match match = AllOf(acls, access.tests, View::kAny);
    if (for_anyone && SetOf(match).Empty())
      conf.Warn(access.origin, "this rule matches nothing; correct it or remove it");
    WriteAccess(acls, access, match, exit);
    resolver.Add(access, match);
  }
  if (!accesses.empty() && accesses.back().action == v1::ACTION_DENY) {
    const Access& last = accesses.back();
    if (!SetOf(Sure(AllOf(acls, last.tests, View::kAny))).Contains(SetOf(Everything()))) {
      exit.set_otherwise(v1::ACTION_ALLOW);
      conf.Warn(last.origin,
                "the last rule denies, so Squid allows whatever no rule matches; end with "
                "`http_access deny all`");
    }
  }
  for (const Directive& directive : conf.directives()) resolver.AddOther(directive);
  resolver.Finish(fence);

  // An ACL is evaluated once for each view.
  std::set<std::pair<std::string, std::string>> seen;
  for (const Warning& warning : conf.warnings()) {
    if (seen.emplace(FileAndLine(warning.origin), warning.message).second) {
      imported.warnings.push_back(warning);
    }
  }
  return imported;
}

void Rename(v1::FenceReading& reading, const std::string& name) {
  reading.set_subject(name);
  for (v1::Exit& exit : *reading.mutable_fence()->mutable_network()->mutable_exits()) {
    exit.set_name(exit.channel() == v1::Exit::PROXY ? name : name + "/dns");
  }
}

}  // namespace squid

Imported ImportSquid(const FenceQuery& query) {
  RequireKeys(query, "squid", {"src"});
  squid::Conf conf(query.files);
  const auto given = query.as.find("src");
  if (given == query.as.end()) return squid::ImportFor(conf, {});
  const auto client = rules::ParseHost(given->second);
  if (!client || client->kind == rules::Host::Kind::kName) {
    Fail("--as src={}: this is no address; give the client's, such as 172.18.0.2",
         Printable(given->second));
  }
  return squid::ImportFor(conf, {client->text});
}

}  // namespace evpack::importers
