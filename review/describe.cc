#include "review/describe.h"

#include <fmt/core.h>

#include "review/phrase.h"
#include "schema/values.h"
#include "verifier/run/fence.h"

namespace evpack::review {
namespace {

using Lines = std::vector<std::string>;

std::string Spell(const v1::Destinations& at) {
  std::string text = at.hosts().empty() ? "any host" : List(at.hosts());
  if (!at.ports().empty()) text += " port " + List(at.ports());
  for (const int protocol : at.protocols())
    text += " " + EnumName(static_cast<v1::Protocol>(protocol));
  if (!at.methods().empty()) text += " " + List(at.methods());
  return at.paths().empty() ? text : text + " under " + List(at.paths());
}

void DescribeExit(const std::string& name, const v1::Exit& exit, Lines& lines) {
  if (!exit.via().empty()) return lines.push_back(name + ": leads to " + exit.via());
  for (const v1::Rule& rule : exit.rules()) {
    Lines except;
    for (const v1::Destinations& exception : rule.except()) except.push_back(Spell(exception));
    for (const v1::Destinations& match : rule.match()) {
      lines.push_back(
          fmt::format("{}: {} {}{}{}{}", name, EnumName(rule.action()), Spell(match),
                      except.empty() ? "" : ", except " + Join(except, " and "),
                      rule.uncertain().empty() ? "" : ", depending on " + rule.uncertain(),
                      Where(rule.origin())));
    }
  }
  if (exit.otherwise() != v1::ACTION_DENY)
    lines.push_back(name + ": allow whatever no rule matches");
}

}  // namespace

std::string Where(const v1::Origin& origin) { return Fill("{0}", {LineOf(origin)}, nullptr); }

const v1::TrustedKey& Anyone() {
  static const v1::TrustedKey kAnyone = [] {
    v1::TrustedKey key;
    key.set_role(v1::TrustedKey::HARNESS);
    key.set_vantage(v1::VANTAGE_OUTSIDE);
    return key;
  }();
  return kAnyone;
}

void DescribeNetwork(const std::string& subject, const v1::Network& network, Lines& lines) {
  for (const v1::Exit& exit : network.exits()) {
    DescribeExit(subject == exit.name() ? subject : subject + " -> " + exit.name(), exit, lines);
  }
  for (const v1::Unmodelled& rule : network.unmodelled()) {
    lines.push_back(subject + ": not modelled: " + rule.what() + Where(rule.origin()));
  }
}

}  // namespace evpack::review
