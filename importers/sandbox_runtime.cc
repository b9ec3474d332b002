// The settings file of sandbox-runtime (`srt`).
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "config/source_text.h"
#include "importers/build.h"
#include "importers/container.h"
#include "rules/host.h"

namespace evpack::importers {
namespace {

using config::Node;

// Before it, an empty allow list switched the network fence off.
constexpr Version kEmptyListBlocks = {0, 0, 16};

bool IsPort(const std::string& text) {
  return !text.empty() && text.size() <= 5 && text[0] != '0' &&
         text.find_first_not_of("0123456789") == text.npos && std::stoi(text) <= 65535;
}

// Whether srt accepts this as a name or a wildcard.
bool IsDomain(std::string_view host) {
  if (host == "localhost") return true;
  if (host.starts_with("*.")) host.remove_prefix(2);
  return host.find_first_of("*/:") == host.npos && host.find('.') != host.npos &&
         !host.starts_with('.') && !host.ends_with('.');
}

class Reader {
 public:
  // `query` must outlive this.
  explicit Reader(const FenceQuery& query)
      : query_(query),
        file_(query.files.at(0)),
        os_(As("os")),
        fence_(AddFence(imported_, "srt", "sandbox-runtime", As("version"))),
        proxy_(AddExit(fence_, "srt-proxy", v1::Exit::PROXY, v1::ACTION_DENY)) {
    if (!os_.empty() && !IsAmong(os_, "linux macos")) Fail("--as os: give linux or macos");
  }

  Imported Read() && {
    const std::vector<Node> documents = ReadDocuments(file_);
    const Node* root = documents.size() == 1 ? documents.data() : nullptr;
    const Node* network = Member(root, "network");
    if (Member(network, "allowedDomains") == nullptr) {
      config::FailAt(
          file_, network == nullptr ? 1 : network->line,
          "sandbox-runtime's settings need `network.allowedDomains`; add it, even empty");
    }
    ReadDomains(*network);
    ReadSockets(*network);
    ReadSwitches(*root, *network);
    ReadFilesystem(Member(root, "filesystem"));
    return std::move(imported_);
  }

 private:
  std::string As(const std::string& key) const {
    return query_.as.contains(key) ? query_.as.at(key) : "";
  }
  v1::Origin Of(const Node& node) const { return At(file_, node.line); }
  void Warn(const Node& at, const std::string& what) {
    imported_.warnings.push_back({Of(at), what});
  }
  void Unmodelled(const Node& at, const std::string& what) {
    AddUnmodelled(*fence_.mutable_network()->mutable_unmodelled(), what, Of(at));
  }

  const std::vector<Node>& Strings(const Node* map, std::string_view key) const {
    static const std::vector<Node> none;
    const Node* list = Member(map, key);
    if (list == nullptr) return none;
    if (list->kind != Node::Kind::kList ||
        std::ranges::any_of(list->children, &std::string::empty, &Node::text)) {
      config::FailAt(file_, list->line, fmt::format("`{}` must be a list of strings", key));
    }
    return list->children;
  }

  // The switch, if it is on.
  const Node* On(const Node* map, std::string_view key) const {
    const Node* flag = Member(map, key);
    if (flag != nullptr && !IsAmong(flag->text, "true false")) {
      config::FailAt(file_, flag->line, fmt::format("`{}` must be true or false", key));
    }
    return flag != nullptr && flag->text == "true" ? flag : nullptr;
  }

  void NoteUnknownKeys(const Node* map, std::string_view known) {
    if (map == nullptr) return;
    for (const Node& member : map->children) {
      if (!IsAmong(member.key, known) && !IsAmong(member.key, "$schema $comment _comment //")) {
        Unmodelled(member, "the setting " + config::Quote(member.key));
      }
    }
  }

  void AddDomain(const Node& entry, v1::Action action) {
    std::string host = Lower(entry.text);
    v1::Destinations match;
    if (const size_t colon = host.rfind(':');
        colon != host.npos && IsPort(host.substr(colon + 1))) {
      match.add_ports(host.substr(colon + 1));
      host.erase(colon);
    }
    const bool wildcard = host.starts_with("*.");
    const std::string name = host.substr(wildcard ? 2 : 0);
    const std::optional<rules::Host> parsed = rules::ParseHost(name);
    if (host.starts_with('[') && parsed) {
      match.add_hosts(parsed->text);
    } else if (host != "*" || action != v1::ACTION_DENY) {
      if (!IsDomain(host)) {
        config::FailAt(file_, entry.line,
                       "sandbox-runtime refuses this entry; write example.com, *.example.com or "
                       "[::1], with an optional :PORT");
      }
      // srt compares the entry's text with the canonical form of the host that is asked for.
      if (!parsed || parsed->text != name || name.size() > rules::kMaxSuffixSize ||
          (wildcard && parsed->kind != rules::Host::Kind::kName)) {
        Warn(entry, "this entry is no host in its plain ASCII form, so it may match nothing");
        if (action == v1::ACTION_ALLOW) Unmodelled(entry, "an entry that is no plain host");
        return;
      }
      match.add_hosts(wildcard ? "**." + name : name);
    }
    *AddRule(proxy_, action, Of(entry)).add_match() = std::move(match);
  }

  void ReadDomains(const Node& network) {
    const std::vector<Node>& allowed = Strings(&network, "allowedDomains");
    const Node& list = *Member(&network, "allowedDomains");
    const std::optional<Version> version = VersionOf(query_);
    if (allowed.empty() && version && *version < kEmptyListBlocks) {
      Warn(list, "before release 0.0.16, an empty allow list leaves the network open");
      for (const auto channel : {v1::Exit::IPV4, v1::Exit::IPV6, v1::Exit::RESOLVER}) {
        const std::string name = "srt-" + Lower(v1::Exit::Channel_Name(channel));
        AddRule(AddExit(fence_, name, channel, v1::ACTION_DENY), v1::ACTION_ALLOW, Of(list))
            .add_match();
      }
    } else if (allowed.empty() && !version) {
      Warn(list,
           "a current release is assumed: before 0.0.16, an empty allow list leaves the network "
           "open; give --as version=");
    }
    // These settings bypass srt's own proxy, and so its deny list.
    if (const Node* local = On(&network, "allowLocalBinding"); local != nullptr && os_ != "linux") {
      v1::Rule& rule = AddRule(proxy_, v1::ACTION_ALLOW, Of(*local));
      v1::Destinations& match = *rule.add_match();
      for (const char* host : {"localhost", "127.0.0.1", "::1"}) match.add_hosts(host);
      if (os_.empty()) rule.set_uncertain("whether it runs on macOS; give --as os=");
    }
    for (const char* key : {"httpProxyPort", "socksProxyPort"}) {
      if (const Node* port = Member(&network, key)) {
        v1::Rule& rule = AddRule(proxy_, v1::ACTION_ALLOW, Of(*port));
        rule.add_match();
        rule.set_uncertain(fmt::format("the proxy at `{}`", key));
      }
    }
    for (const Node& entry : Strings(&network, "deniedDomains")) AddDomain(entry, v1::ACTION_DENY);
    if (Member(&network, "httpProxyPort") && Member(&network, "socksProxyPort")) return;
    for (const Node& entry : allowed) AddDomain(entry, v1::ACTION_ALLOW);
  }

  std::string Resolve(const std::string& path) const {
    if (path != "~" && !path.starts_with("~/")) {
      return CleanPath(CleanPath(std::filesystem::current_path(), As("cwd")), path);
    }
    const char* home = std::getenv("HOME");
    return CleanPath(home != nullptr && home[0] == '/' ? home : "/", "." + path.substr(1));
  }

  void ReadSockets(const Node& network) {
    if (const Node* all = On(&network, "allowAllUnixSockets")) {
      Unmodelled(*all, "every Unix socket of the host, which may include a container engine's");
    }
    for (const Node& entry : Strings(&network, "allowUnixSockets")) {
      if (os_ == "linux") {
        Warn(entry, "on Linux, `allowUnixSockets` has no effect");
        continue;
      }
      const std::string path = Resolve(entry.text);
      v1::Relay& relay = *fence_.mutable_network()->add_relays();
      relay.set_name(path);
      relay.set_kind(v1::Relay::SOCKET);
      *relay.mutable_origin() = Of(entry);
      if (EngineSocket(path).empty()) continue;
      if (os_ == "macos") {
        relay.add_reaches();
      } else {
        Unmodelled(entry, "on macOS, an engine's socket, which reaches everything; give --as os=");
      }
    }
  }

  void ReadSwitches(const Node& root, const Node& network) {
    NoteUnknownKeys(&root,
                    "allowAppleEvents allowPty bwrapPath credentials enableWeakerNestedSandbox "
                    "enableWeakerNetworkIsolation filesystem git ignoreViolations javaAgentJarPath "
                    "mandatoryDenySearchDepth network ripgrep seccomp socatPath");
    NoteUnknownKeys(
        &network,
        "allowAllUnixSockets allowLocalBinding allowMachLookup allowUnixSockets allowedDomains "
        "deniedDomainReasons deniedDomains deniedResolvedAddresses httpProxyPort mitmProxy "
        "parentProxy socksProxyPort strictAllowlist tlsTerminate");
    if (const Node* on = On(&root, "enableWeakerNestedSandbox"); on != nullptr && os_ != "macos") {
      AddUnmodelled(*fence_.mutable_unmodelled(),
                    "`enableWeakerNestedSandbox`, which shows the host's /proc", Of(*on));
    }
    if (os_ != "linux") {
      for (const char* key : {"enableWeakerNetworkIsolation", "allowAppleEvents"}) {
        if (const Node* on = On(&root, key)) {
          Unmodelled(*on, fmt::format("`{}`, which lets macOS services act for the sandbox", key));
        }
      }
      for (const Node& service : Strings(&network, "allowMachLookup")) {
        Unmodelled(service, "a macOS service, which may act for the sandbox");
      }
    }
  }

  void AddMount(const std::string& path, bool writable, const v1::Origin& origin) {
    v1::Mount& mount = *fence_.mutable_filesystem()->add_mounts();
    mount.set_path(path);
    mount.set_host_path(path);
    mount.set_backing(v1::Mount::HOST);
    mount.set_writable(writable);
    *mount.mutable_origin() = origin;
  }

  void ReadFilesystem(const Node* filesystem) {
    NoteUnknownKeys(filesystem, "allowGitConfig allowRead allowWrite denyRead denyWrite disabled");
    const v1::Origin origin = At(file_, filesystem == nullptr ? 1 : filesystem->line);
    AddMount("/", On(filesystem, "disabled") != nullptr, origin);
    for (const Node& entry : Strings(filesystem, "allowWrite")) {
      // A pattern counts as the folder that holds all its matches.
      std::string path = entry.text;
      const size_t glob = path.find_first_of("*?[");
      if (glob != path.npos) path.erase(path.rfind('/', glob) + 1);
      AddMount(ResolveLinks(Resolve(path)), true, Of(entry));
    }
    // srt makes these writable whatever the settings say.
    for (const char* path : {"/tmp/claude", "~/.npm/_logs", "~/.claude/debug"}) {
      AddMount(Resolve(path), true, origin);
    }
  }

  const FenceQuery& query_;
  const std::string file_;
  const std::string os_;
  Imported imported_;
  v1::Fence& fence_;
  v1::Exit& proxy_;
};

}  // namespace

Imported ImportSandboxRuntime(const FenceQuery& query) {
  RequireKeys(query, "srt", {"version", "os", "cwd"});
  if (query.files.size() != 1) Fail("sandbox-runtime reads one settings file; give only that one");
  return Reader(query).Read();
}

}  // namespace evpack::importers
