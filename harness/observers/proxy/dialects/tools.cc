#include "harness/observers/proxy/dialects/tools.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "base/error.h"
#include "base/text.h"
#include "rules/host.h"

namespace evpack::harness::dialects {
namespace {

constexpr size_t kMostReaches = 64;
constexpr char kAnyName[] = "**";

bool IsMadeOf(std::string_view text, std::string_view punctuation) {
  return std::all_of(text.begin(), text.end(), [&](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
           punctuation.find(c) != punctuation.npos;
  });
}

// The host, if it is spelt so that every parser reads the same one.
std::optional<rules::Host> UnmistakableHost(std::string_view text) {
  if (text.size() > rules::kMaxSuffixSize) return std::nullopt;
  const bool bracketed = text.starts_with('[');
  if (!IsMadeOf(text, bracketed ? "[:]" : "._-")) return std::nullopt;
  auto host = rules::ParseHost(text);
  if (!host || rules::IsNat64(*host)) return std::nullopt;
  if (bracketed ? host->kind != rules::Host::Kind::kIpv6 : host->text != Lower(text)) {
    return std::nullopt;
  }
  return host;
}

// The host and the port, on the same terms.
std::optional<std::pair<std::string, std::string>> UnmistakableOrigin(std::string_view url) {
  const size_t mark = url.find("://");
  const std::string scheme = Lower(url.substr(0, std::min<size_t>(mark, 6)));
  if (mark == url.npos || (scheme != "http" && scheme != "https")) return std::nullopt;
  url.remove_prefix(mark + 3);
  const size_t end = std::min(url.find_first_of("/?#"), url.size());
  // Some parsers read on to the first slash, and take what is before an `@` for a user's name.
  if (url.substr(0, url.find('/')).find('@') != url.npos) return std::nullopt;
  std::string_view authority = url.substr(0, end);
  uint16_t port = scheme == "http" ? 80 : 443;
  if (const size_t colon = authority.rfind(':'); colon != url.npos && !authority.ends_with(']')) {
    const std::string_view digits = authority.substr(colon + 1);
    std::from_chars(digits.data(), digits.data() + digits.size(), port);
    if (port == 0 || std::to_string(port) != digits) return std::nullopt;
    authority = authority.substr(0, colon);
  }
  const auto host = UnmistakableHost(authority);
  if (!host) return std::nullopt;
  return std::pair(host->text, std::to_string(port));
}

bool SearchesUnasked(const std::string& model) {
  const std::string last = model.substr(model.rfind('/') + 1);
  const auto has = [&](std::string_view part) { return model.find(part) != model.npos; };
  return has("-search-") || model.ends_with("-search") || has("deep-research") || has(":online") ||
         last.starts_with("sonar") || has("-sonar") || last.starts_with("compound");
}

}  // namespace

bool IsName(std::string_view text) {
  return !text.empty() && text.size() <= kMostNameBytes && IsMadeOf(text, "_.:/@+~-");
}

bool IsOneOf(std::string_view word, std::string_view words) {
  while (!words.empty()) {
    const size_t end = std::min(words.find(' '), words.size());
    if (words.substr(0, end) == word) return true;
    words.remove_prefix(std::min(end + 1, words.size()));
  }
  return false;
}

void Offer::Sandbox(std::string_view name) {
  if (!IsName(name)) {
    Fail("a tool's name must be 1 to {} letters, digits or any of _.:/@+~-", kMostNameBytes);
  }
  Add(v1::Tool::SANDBOX, name);
}

void Offer::Provider(std::string_view tool) { Add(v1::Tool::PROVIDER, tool); }

void Offer::ReachesAll(std::string_view tool) { Reaches(tool, kAnyName, ""); }

void Offer::ReachesUrl(std::string_view tool, std::string_view url) {
  auto origin = UnmistakableOrigin(url);
  if (!origin) return ReachesAll(tool);
  Reaches(tool, std::move(origin->first), std::move(origin->second));
}

void Offer::ReachesDomain(std::string_view tool, std::string_view domain) {
  const auto host = UnmistakableHost(domain.substr(0, domain.find('/')));
  if (!host) return ReachesAll(tool);
  Reaches(tool, host->text, "");
  if (host->kind == rules::Host::Kind::kName) Reaches(tool, "**." + host->text, "");
}

void Offer::Model(std::string_view name) {
  const std::string model = Lower(name);
  if (SearchesUnasked(model)) ReachesAll(kWebSearch);
  // A router's stored settings, which may hold tools.
  if (model.find("@preset/") != model.npos) Unknown("preset", name);
}

void Offer::Unknown(std::string_view kind, std::string_view name) {
  if (!unknown_.empty()) return;
  unknown_ = fmt::format("the {} `{}`", kind, Printable(name.substr(0, kMostNameBytes)));
}

std::vector<v1::Tool> Offer::Tools() const {
  std::vector<v1::Tool> tools(tools_.size());
  for (const auto& [key, entry] : tools_) {
    v1::Tool& tool = tools[entry.place];
    tool.set_site(key.first);
    tool.set_name(key.second);
    // One of these that was named but not defined could be any.
    const bool undefined = key.first == v1::Tool::PROVIDER && entry.reaches.empty() &&
                           (key.second == kWebSearch || key.second == kMcp);
    if (undefined || entry.reaches.size() > kMostReaches) {
      tool.add_reaches()->add_hosts(kAnyName);
      continue;
    }
    const std::string* last_port = nullptr;
    for (const auto& [port, host] : entry.reaches) {
      if (last_port == nullptr || *last_port != port) {
        v1::Destinations& group = *tool.add_reaches();
        if (!port.empty()) group.add_ports(port);
      }
      tool.mutable_reaches()->rbegin()->add_hosts(host);
      last_port = &port;
    }
  }
  return tools;
}

Offer::Entry& Offer::Add(v1::Tool::Site site, std::string_view name) {
  Entry& entry = tools_.try_emplace({site, std::string(name)}, Entry{tools_.size()}).first->second;
  if (tools_.size() > kMostTools) Fail("the request offers over {} tools", kMostTools);
  return entry;
}

void Offer::Reaches(std::string_view tool, std::string host, std::string port) {
  auto& reaches = Add(v1::Tool::PROVIDER, tool).reaches;
  if (reaches.size() <= kMostReaches) reaches.emplace(std::move(port), std::move(host));
}

}  // namespace evpack::harness::dialects
