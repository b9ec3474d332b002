#include "importers/lint.h"

#include <libpsl.h>

#include <algorithm>
#include <map>
#include <memory>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "importers/build.h"
#include "rules/exit.h"
#include "rules/host.h"
#include "rules/scope.h"

namespace evpack::importers {
namespace {

using rules::DestinationSet;
using ConfigLine = std::pair<std::string, uint32_t>;

// The search for shadows is quadratic, so it stops here.
constexpr int kMostRules = 2000;

// From least to most alive. One line can yield several rules, and the most alive of them counts.
enum class Life { kMatchesNothing, kShadowed, kAlive };

void FindLife(const v1::Exit& exit, std::map<ConfigLine, Life>& lives) {
  DestinationSet decided;
  int seen = 0;
  for (const v1::Rule& rule : exit.rules()) {
    Life life = Life::kAlive;
    const std::optional<DestinationSet> scope =
        ++seen > kMostRules ? std::nullopt : rules::Scope(rule);
    if (scope) {
      const DestinationSet carried = *scope & rules::Carries(exit.channel());
      if (decided.Contains(carried))
        life = carried.Empty() ? Life::kMatchesNothing : Life::kShadowed;
      if (rule.uncertain().empty()) decided = decided | carried;
    }
    Life& best = lives[{rule.origin().file(), rule.origin().line()}];
    best = std::max(best, life);
  }
}

class PublicSuffixes {
 public:
  PublicSuffixes() {
    // libpsl cannot list its entries, but its text form does, where the system has it.
    try {
      const std::string text =
          ReadFile("/usr/share/publicsuffix/public_suffix_list.dat", size_t{16} << 20U);
      for (const std::string_view line : Split(text, '\n')) {
        if (line.starts_with("//") || line.starts_with('!')) continue;
        for (size_t dot = line.find('.'); dot != std::string_view::npos;
             dot = line.find('.', dot + 1)) {
          below_.try_emplace(std::string(line.substr(dot + 1)),
                             line.starts_with("*.") ? line.substr(2) : line);
        }
      }
    } catch (const Error&) {
      below_.clear();
    }
  }

  // A suffix within the pattern under which anyone can get a host, if there is one.
  std::optional<std::string> Within(const rules::HostPattern& pattern) const {
    const std::string& suffix = pattern.host.text;
    // Without the catch-all rule, `test` or `internal` is no public suffix.
    if (psl_is_public_suffix2(list_.get(), suffix.c_str(), PSL_TYPE_ANY | PSL_TYPE_NO_STAR_RULE) !=
        0)
      return suffix;
    const auto deeper = below_.find(suffix);
    if (pattern.kind != rules::HostPattern::Kind::kAnyLabels || deeper == below_.end())
      return std::nullopt;
    return deeper->second;
  }

  bool loaded() const { return list_ != nullptr; }

 private:
  std::unique_ptr<psl_ctx_t, decltype(&psl_free)> list_{psl_latest(nullptr), psl_free};
  std::map<std::string, std::string> below_;
};

void FindOpenWildcards(const v1::Rule& rule, std::vector<Warning>& warnings) {
  if (rule.action() != v1::ACTION_ALLOW || !rules::Scope(rule)) return;
  for (const v1::Destinations& match : rule.match()) {
    for (const std::string& host : match.hosts()) {
      if (!host.starts_with("*.") && !host.starts_with("**.")) continue;
      static const PublicSuffixes kSuffixes;
      const auto suffix =
          kSuffixes.loaded() ? kSuffixes.Within(rules::ParseHostPattern(host)) : std::nullopt;
      if (!suffix) continue;
      warnings.push_back(
          {rule.origin(),
           fmt::format(
               "anyone can get a host under {}, and {} admits it; name the hosts that you need",
               *suffix, host)});
    }
  }
}

}  // namespace

std::vector<Warning> Lint(const Imported& imported) {
  std::vector<Warning> warnings = imported.warnings;
  std::map<ConfigLine, Life> lives;
  for (const v1::FenceReading& reading : imported.readings) {
    for (const v1::Exit& exit : reading.fence().network().exits()) {
      FindLife(exit, lives);
      for (const v1::Rule& rule : exit.rules()) FindOpenWildcards(rule, warnings);
    }
    // A line that also admits a relay does something.
    for (const v1::Relay& relay : reading.fence().network().relays())
      lives[{relay.origin().file(), relay.origin().line()}] = Life::kAlive;
  }
  for (const auto& [place, life] : lives) {
    if (life == Life::kAlive || place.second == 0) continue;
    warnings.push_back(
        {At(place.first, place.second),
         life == Life::kShadowed
             ? "earlier rules decide all that this rule matches; move it up or remove it"
             : "this rule matches nothing; correct it or remove it"});
  }
  const auto key = [](const Warning& warning) {
    return std::tuple(warning.origin.file(), warning.origin.line(), warning.message);
  };
  std::ranges::sort(warnings, {}, key);
  const auto same = [&](const Warning& a, const Warning& b) { return key(a) == key(b); };
  warnings.erase(std::unique(warnings.begin(), warnings.end(), same), warnings.end());
  return warnings;
}

}  // namespace evpack::importers
