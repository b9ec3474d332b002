#include "importers/squid_match.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "base/error.h"
#include "rules/host.h"

namespace evpack::importers::squid {
namespace {

using rules::DestinationSet;
using Strings = google::protobuf::RepeatedPtrField<std::string>;

constexpr size_t kMaxTerms = 256;

Match TooIntricate() { return {Everything("ACLs that combine in too many ways")}; }

// Two host patterns are disjoint or one holds the other, so what two lists share is those members
// of each that the other holds.
Strings SharedHosts(const Strings& a, const Strings& b) {
  const auto set_of = [](auto first, auto last) {
    v1::Destinations product;
    product.mutable_hosts()->Add(first, last);
    return DestinationSet::Of(product);
  };
  const DestinationSet in_a = set_of(a.begin(), a.end());
  const DestinationSet in_b = set_of(b.begin(), b.end());
  if (!in_a.Intersects(in_b)) return {};
  if (in_b.Contains(in_a)) return a;
  if (in_a.Contains(in_b)) return b;
  const DestinationSet in_both = in_a & in_b;
  std::set<std::string_view> seen;
  Strings shared;
  for (const Strings* list : {&a, &b}) {
    for (auto member = list->begin(); member != list->end(); ++member) {
      if (in_both.Contains(set_of(member, member + 1)) && seen.insert(*member).second) {
        *shared.Add() = *member;
      }
    }
  }
  return shared;
}

Strings SharedPorts(const Strings& a, const Strings& b) {
  const auto last = [](const std::string& range) {
    return std::stoi(range.substr(range.find('-') + 1));
  };
  Strings shared;
  for (const std::string& x : a) {
    for (const std::string& y : b) {
      const int from = std::max(std::stoi(x), std::stoi(y));
      const int to = std::min(last(x), last(y));
      if (from > to) continue;
      *shared.Add() = from == to ? std::to_string(from) : fmt::format("{}-{}", from, to);
    }
  }
  return shared;
}

Strings SharedWords(const Strings& a, const Strings& b) {
  Strings shared;
  for (const std::string& word : a) {
    if (std::find(b.begin(), b.end(), word) != b.end()) *shared.Add() = word;
  }
  return shared;
}

// An empty list means any. Returns whether something is left.
bool Narrow(Strings& list, const Strings& by, Strings (*shared)(const Strings&, const Strings&)) {
  if (by.empty()) return true;
  list = list.empty() ? by : shared(list, by);
  return !list.empty();
}

std::optional<Term> Meet(Term a, const Term& b) {
  if (!Narrow(*a.match.mutable_ports(), b.match.ports(), SharedPorts) ||
      !Narrow(*a.match.mutable_methods(), b.match.methods(), SharedWords) ||
      !Narrow(*a.match.mutable_paths(), b.match.paths(), SharedWords) ||
      !Narrow(*a.match.mutable_hosts(), b.match.hosts(), SharedHosts)) {
    return std::nullopt;
  }
  a.except.insert(a.except.end(), b.except.begin(), b.except.end());
  if (!a.except.empty()) {
    DestinationSet left = DestinationSet::Of(a.match);
    std::erase_if(a.except, [&](const v1::Destinations& product) {
      const DestinationSet cut = DestinationSet::Of(product);
      if (!left.Intersects(cut)) return true;
      left = left - cut;
      return false;
    });
    if (left.Empty()) return std::nullopt;
  }
  if (a.doubt.find(b.doubt) == std::string::npos) {
    a.doubt += (a.doubt.empty() ? "" : "; ") + b.doubt;
  }
  return a;
}

// What is in `within`, and not in the term.
Match Without(const Match& within, const Term& term) {
  Match outside{Everything()};
  outside[0].except.push_back(term.match);
  for (const v1::Destinations& product : term.except) outside.push_back({product, {}, ""});
  return And(within, outside);
}

}  // namespace

Term Everything(std::string doubt) {
  Term term;
  term.match.add_protocols(v1::PROTOCOL_TCP);
  term.doubt = std::move(doubt);
  return term;
}

Match Hosts(const std::vector<std::string>& hosts, const std::string& doubt) {
  if (hosts.empty()) return {};
  Match match{Everything(doubt)};
  match[0].match.mutable_hosts()->Add(hosts.begin(), hosts.end());
  return match;
}

Match Or(Match a, const Match& b) {
  if (a.size() + b.size() > kMaxTerms) return TooIntricate();
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Match And(const Match& a, const Match& b) {
  Match both;
  for (const Term& x : a) {
    for (const Term& y : b) {
      if (auto term = Meet(x, y)) both.push_back(*std::move(term));
      if (both.size() > kMaxTerms) return TooIntricate();
    }
  }
  return both;
}

Match Not(const Match& match) {
  Match outside{Everything()};
  Match doubtful;
  for (const Term& term : match) {
    outside = Without(outside, term);
    if (!term.doubt.empty()) doubtful.push_back(term);
  }
  for (const Term& term : match) {
    if (term.doubt.empty()) doubtful = Without(doubtful, term);
  }
  return Or(std::move(outside), doubtful);
}

DestinationSet SetOf(const Term& term) {
  DestinationSet set = DestinationSet::Of(term.match);
  for (const v1::Destinations& product : term.except) set = set - DestinationSet::Of(product);
  return set;
}

DestinationSet SetOf(const Match& match) {
  std::vector<DestinationSet> sets;
  sets.reserve(match.size());
  for (const Term& term : match) sets.push_back(SetOf(term));
  return DestinationSet::Union(std::move(sets));
}

bool IsPlainName(std::string_view text) {
  const auto host = rules::ParseHost(text);
  return host && host->kind == rules::Host::Kind::kName && host->text == text &&
         text.size() <= rules::kMaxSuffixSize;
}

}  // namespace evpack::importers::squid
