#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "importers/squid_conf.h"
#include "importers/squid_match.h"
#include "rules/host.h"

namespace evpack::importers::squid {

// Which requests are asked about.
enum class View : uint8_t {
  // Any at all. This bounds what may pass.
  kAny,
  // Those for an `http://` URL or a tunnel, where a public name has public addresses. This decides
  // what surely passes.
  kOrdinary,
};

// What Squid may do when it tests an ACL, besides deciding it.
enum Effect : uint8_t {
  kLooksUpNames = 1,
  kLooksUpAddresses = 2,
  // It asks for a password, which ends the request whatever the rule says.
  kChallenges = 4,
  // What it matches depends on the view.
  kVaries = 8,
};

// The named ACLs of a configuration. A later `acl` line adds to an earlier one even for rules that
// come between, so all are defined before any is asked about.
class Acls {
 public:
  // `conf` must outlive this. `clients` are ranges that hold the source address, if known.
  Acls(Conf& conf, std::vector<std::string> clients);

  void Define(const Directive& directive);
  // The ACL names of a directive, from its word `first`. Throws Error for one not yet defined.
  std::vector<Word> Tests(const Directive& directive, size_t first);

  // A test is a name, with `!` before it or not.
  bool Defines(const Word& test) const;
  Match Matches(const Word& test, View view);
  unsigned Effects(const Word& test) const;

 private:
  struct Acl {
    std::string type;
    std::vector<std::vector<Word>> lines;
    bool no_lookup = false;
    // By view.
    std::array<std::optional<Match>, 2> matches;
  };

  void TakeFlags(Acl& acl, std::vector<Word>& values);
  void Check(const std::vector<Word>& tests) const;
  Match Evaluate(const Acl& acl, const std::string& name, View view);
  Match Combine(const Acl& acl, View view);

  Conf& conf_;
  std::vector<std::string> clients_;
  std::map<std::string, Acl> acls_;
  int depth_ = 0;
};

}  // namespace evpack::importers::squid
