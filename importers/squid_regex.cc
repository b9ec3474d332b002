// Bounds the hosts that a regular expression matches. The C library can try one string; the
// question here is about all of them, so the expression is spread into plain sequences.
#include <regex.h>

#include <algorithm>
#include <bitset>
#include <optional>
#include <span>
#include <utility>

#include "base/error.h"
#include "importers/squid_match.h"

namespace evpack::importers::squid {
namespace {

using Chars = std::bitset<128>;

constexpr size_t kMaxPattern = 1024;
constexpr size_t kMaxSequences = 256;
constexpr int kMaxGroupNesting = 4;

Chars Set(std::string_view text) {
  Chars chars;
  for (const char c : text) chars.set(static_cast<size_t>(c));
  return chars;
}
Chars Digits() { return Set("0123456789"); }
Chars Label() { return Set("abcdefghijklmnopqrstuvwxyz-_") | Digits(); }
bool Holds(const Chars& chars, const Chars& part) { return (chars & part) == part; }

struct Atom {
  // kSome is an unknown number of its characters.
  enum Kind : uint8_t { kOne, kStar, kPlus, kSome, kStart, kEnd };
  Kind kind;
  Chars chars;
};
using Sequence = std::vector<Atom>;
using Choices = std::vector<Sequence>;

class Spreader {
 public:
  Spreader(std::string_view pattern, bool ignore_case)
      : rest_(pattern), ignore_case_(ignore_case) {}

  // Nothing if the pattern is malformed, large, or uses an extension such as `\b`.
  std::optional<Choices> Spread() {
    const auto ascii = [](char c) { return c > ' ' && c < 127; };
    if (rest_.size() > kMaxPattern || !std::ranges::all_of(rest_, ascii)) return std::nullopt;
    Choices choices = Alternatives(0);
    if (failed_ || !rest_.empty()) return std::nullopt;
    return choices;
  }

 private:
  bool Eat(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  char Next() {
    failed_ |= rest_.empty();
    const char c = rest_.empty() ? ' ' : rest_[0];
    Eat({&c, 1});
    return c;
  }

  Choices Alternatives(int depth) {
    failed_ |= depth > kMaxGroupNesting;
    Choices all = Branch(depth);
    while (!failed_ && Eat("|")) {
      for (Sequence& sequence : Branch(depth)) all.push_back(std::move(sequence));
      failed_ |= all.size() > kMaxSequences;
    }
    return all;
  }

  Choices Branch(int depth) {
    Choices heads(1);
    while (!failed_ && !rest_.empty() && rest_[0] != '|' && rest_[0] != ')') {
      const Choices tails = Repeated(Piece(depth));
      failed_ |= heads.size() * tails.size() > kMaxSequences;
      if (failed_) break;
      Choices longer;
      for (const Sequence& head : heads) {
        for (const Sequence& tail : tails) {
          Sequence& both = longer.emplace_back(head);
          both.insert(both.end(), tail.begin(), tail.end());
        }
      }
      heads = std::move(longer);
    }
    return heads;
  }

  Choices Piece(int depth) {
    if (Eat("(")) {
      Choices group = Alternatives(depth + 1);
      failed_ |= !Eat(")");
      return group;
    }
    if (Eat("^")) return {Sequence{{Atom::kStart, {}}}};
    if (Eat("$")) return {Sequence{{Atom::kEnd, {}}}};
    if (Eat(".")) return {Sequence{{Atom::kOne, ~Chars()}}};
    if (Eat("[")) return {Sequence{{Atom::kOne, Bracket()}}};
    const bool escaped = Eat("\\");
    const char c = Next();
    failed_ |= !Set(escaped ? ".-_:/[]()*+?{}|^$\\" : "*+?{")[static_cast<size_t>(c)] == escaped;
    return {Sequence{{Atom::kOne, Folded(Set({&c, 1}))}}};
  }

  Chars Bracket() {
    const bool negated = Eat("^");
    Chars chars;
    for (bool first = true; !failed_ && (first || !Eat("]")); first = false) {
      if (Eat("[:digit:]")) {
        chars |= Digits();
      } else if (Eat("[:xdigit:]")) {
        chars |= Digits() | Set("abcdef");
      } else if (Eat("[:alnum:]")) {
        chars |= Label() & ~Set("-_");
      } else {
        failed_ |= Eat("[:") || Eat("[.") || Eat("[=");
        const char from = Next();
        const char to = !rest_.starts_with("-]") && Eat("-") ? Next() : from;
        for (char c = from; c <= to; ++c) chars.set(static_cast<size_t>(c));
      }
    }
    return negated ? ~Folded(chars) : Folded(chars);
  }

  // Squid lowers a host's letters before any ACL sees it.
  Chars Folded(Chars chars) const {
    for (size_t c = 'A'; c <= 'Z'; ++c) {
      if (chars[c] && ignore_case_) chars.set(c - 'A' + 'a');
      chars.reset(c);
    }
    return chars;
  }

  Choices Repeated(Choices piece) {
    if (Eat("?")) {
      piece.emplace_back();
      return piece;
    }
    Atom atom{Atom::kSome, {}};
    if (Eat("*")) {
      atom.kind = Atom::kStar;
    } else if (Eat("+")) {
      atom.kind = Atom::kPlus;
    } else if (Eat("{")) {
      while (!failed_ && !Eat("}")) Next();
    } else {
      return piece;
    }
    if (piece.size() != 1 || piece[0].size() != 1 || piece[0][0].kind != Atom::kOne) {
      atom.kind = Atom::kSome;
    }
    for (const Sequence& sequence : piece) {
      for (const Atom& part : sequence) atom.chars |= part.chars;
    }
    return {Sequence{atom}};
  }

  std::string_view rest_;
  bool ignore_case_;
  bool failed_ = false;
};

// Makes the sequence describe whole strings. Returns false if an anchor is in the middle.
bool Anchor(Sequence& atoms) {
  const Atom anything{Atom::kStar, ~Chars()};
  if (!atoms.empty() && atoms.front().kind == Atom::kStart) {
    atoms.erase(atoms.begin());
  } else {
    atoms.insert(atoms.begin(), anything);
  }
  if (!atoms.empty() && atoms.back().kind == Atom::kEnd) {
    atoms.pop_back();
  } else {
    atoms.push_back(anything);
  }
  return std::ranges::none_of(atoms, [](const Atom& atom) { return atom.kind >= Atom::kStart; });
}

// Takes the plain characters off the end. With `loose`, a bare `.` is taken for a dot.
std::string TakeTail(std::span<const Atom>& atoms, bool loose) {
  std::string tail;
  for (; !atoms.empty() && atoms.back().kind == Atom::kOne; atoms = atoms.first(atoms.size() - 1)) {
    const Chars& chars = atoms.back().chars;
    size_t c = '.';
    if (!loose || !chars.all()) {
      if (chars.count() != 1) break;
      for (c = 0; !chars[c];) ++c;
    }
    tail.insert(tail.begin(), static_cast<char>(c));
  }
  return tail;
}

// Whether the atoms match every string, other than the empty one, of these characters.
bool TakesAny(std::span<const Atom> atoms, const Chars& chars) {
  const auto all = [&](Atom::Kind kind) {
    return static_cast<size_t>(std::ranges::count_if(
        atoms, [&](const Atom& atom) { return atom.kind == kind && Holds(atom.chars, chars); }));
  };
  const size_t needed = all(Atom::kOne) + all(Atom::kPlus);
  return needed <= 1 && all(Atom::kStar) + needed == atoms.size() && all(Atom::kOne) < atoms.size();
}

void AddSureNames(std::span<const Atom> head, std::vector<std::string>& sure) {
  const Chars name = Label() | Set(".");
  if (TakesAny(head, name)) sure.emplace_back("**");
  const std::string tail = TakeTail(head, true);
  const bool optional =
      std::ranges::all_of(head, [](const Atom& atom) { return atom.kind == Atom::kStar; });
  if (optional && IsPlainName(tail)) sure.push_back(tail);
  const std::string suffix = tail.substr(tail.starts_with('.') ? 1 : 0);
  if (!IsPlainName(suffix)) return;
  if (TakesAny(head, name)) {
    sure.push_back("**." + suffix);
  } else if (suffix != tail && TakesAny(head, Label())) {
    sure.push_back("*." + suffix);
  }
}

Chars Alphabet(std::span<const Atom> atoms) {
  Chars chars;
  for (const Atom& atom : atoms) chars |= atom.chars;
  return chars;
}

// Whether the atoms need a character that is not among these.
bool NeedsOther(std::span<const Atom> atoms, const Chars& chars) {
  return std::ranges::any_of(atoms, [&](const Atom& atom) {
    return (atom.kind == Atom::kOne || atom.kind == Atom::kPlus) && (atom.chars & chars).none();
  });
}

void AddPossibleNames(std::span<const Atom> head, std::vector<std::string>& possible) {
  if (NeedsOther(head, Label() | Set(".")) || (Alphabet(head) & Label() & ~Digits()).none()) return;
  const std::string tail = TakeTail(head, false);
  const size_t dot = tail.find('.');
  const std::string stars = Alphabet(head)['.'] ? "**" : "*";
  if (head.empty() && IsPlainName(tail)) {
    possible.push_back(tail);
  } else if (dot == std::string::npos) {
    possible.push_back(stars);
  } else {
    possible.push_back(IsPlainName(tail.substr(dot + 1)) ? stars + tail.substr(dot) : "**");
  }
}

// Squid spells an IPv6 address in brackets.
bool TakesEveryIpv6(std::span<const Atom> atoms) {
  const Chars inner = Digits() | Set("abcdef:");
  const auto is = [](const Atom& atom, size_t c) {
    return atom.kind == Atom::kOne && atom.chars[c];
  };
  if (atoms.size() == 3 && is(atoms[1], ':')) {
    return atoms[0].kind == Atom::kStar && atoms[2].kind == Atom::kStar &&
           Holds(atoms[0].chars & atoms[2].chars, inner | Set("[]"));
  }
  const bool opens = !atoms.empty() && is(atoms.front(), '[');
  if (opens) atoms = atoms.subspan(1);
  const bool closes = !atoms.empty() && is(atoms.back(), ']');
  if (closes) atoms = atoms.first(atoms.size() - 1);
  return TakesAny(atoms, inner | Set(opens ? "" : "[") | Set(closes ? "" : "]"));
}

// A pattern that cannot tell one digit from another is decided by the 81 shapes of an address.
bool TakesEveryIpv4(const std::string& pattern) {
  std::string rest = pattern;
  for (const char* known : {"0-9", "{1,3}", "{3}", "{4}"}) {
    for (size_t at = 0; (at = rest.find(known)) != std::string::npos;) {
      rest.erase(at, std::string_view(known).size());
    }
  }
  // Few counts, because the C library copies what a count repeats.
  if (std::ranges::count(pattern, '{') > 5 ||
      rest.find_first_of("0123456789") != std::string::npos) {
    return false;
  }
  regex_t regex;
  if (regcomp(&regex, pattern.c_str(), REG_EXTENDED | REG_NOSUB) != 0) return false;
  const auto octet = [](size_t shape) { return std::string(shape % 3 + 1, '1'); };
  bool all = true;
  for (size_t i = 0; all && i < 81; ++i) {
    const auto text =
        fmt::format("{}.{}.{}.{}", octet(i), octet(i / 3), octet(i / 9), octet(i / 27));
    all = regexec(&regex, text.c_str(), 0, nullptr, 0) == 0;
  }
  regfree(&regex);
  return all;
}

}  // namespace

HostBounds RegexHosts(const std::string& pattern, bool ignore_case) {
  HostBounds unknown{{}, {"**", "0.0.0.0/0", "::/0"}};
  std::optional<Choices> choices = Spreader(pattern, ignore_case).Spread();
  if (!choices) return unknown;
  HostBounds bounds;
  bool ipv4 = false;
  for (Sequence& atoms : *choices) {
    if (!Anchor(atoms)) return unknown;
    AddSureNames(atoms, bounds.sure);
    AddPossibleNames(atoms, bounds.possible);
    if (TakesEveryIpv6(atoms)) bounds.sure.emplace_back("::/0");
    if (!NeedsOther(atoms, Digits() | Set("abcdef:.[]")) && Alphabet(atoms)[':']) {
      bounds.possible.emplace_back("::/0");
    }
    ipv4 |= !NeedsOther(atoms, Digits() | Set(".")) && Alphabet(atoms)['.'];
  }
  if (ipv4) (TakesEveryIpv4(pattern) ? bounds.sure : bounds.possible).emplace_back("0.0.0.0/0");
  return bounds;
}

}  // namespace evpack::importers::squid
