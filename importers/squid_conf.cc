#include "importers/squid_conf.h"

#include <glob.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "importers/build.h"

namespace evpack::importers::squid {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxDepth = 16;
constexpr size_t kMaxFiles = 10'000;
constexpr size_t kMaxBytes = size_t{64} << 20;
// Squid reads a line that is longer than its buffer as several.
constexpr size_t kMaxLine = 8190;
constexpr size_t kMaxListLine = 2046;
constexpr std::string_view kBom = "\xEF\xBB\xBF";
constexpr std::string_view kSpace = " \t\r";

constexpr std::string_view kHarmless =
    "accept_filter acl_uses_indirect_client allow_underscore always_direct "
    "balance_on_multiple_ip broken_posts buffered_logs cache cache_dir cache_effective_group "
    "cache_effective_user cache_log cache_log_message cache_mem cache_mgr cache_miss_revalidate "
    "cache_replacement_policy cache_store_log cache_vary cachemgr_passwd check_hostnames chroot "
    "clientside_mark clientside_tos configuration_includes_quoted_values connect_retries "
    "coredump_dir cpu_affinity_map debug_options deny_info detect_broken_pconn diskd_program "
    "dns_children dns_nameservers dns_packet_max dns_retransmit_interval dns_v4_fallback "
    "dns_v4_first email_err_data emulate_httpd_log eui_lookup external_acl_type "
    "force_request_body_continuation forward_max_tries forwarded_for fqdncache_size "
    "global_internal_static half_closed_clients hierarchy_stoplist hopeless_kid_revival_delay "
    "host_verify_strict hostname_aliases hosts_file htcp_access htcp_clr_access "
    "http_reply_access httpd_suppress_version_string icon_directory icp_access ie_refresh "
    "ignore_expect_100 ignore_unknown_nameservers logformat mime_table no_cache "
    "nonhierarchical_direct note offline_mode on_unsupported_protocol "
    "persistent_connection_after_error pid_filename pipeline_prefetch prefer_direct "
    "proxy_protocol_access qos_flows range_offset_limit read_ahead_gap referer_log "
    "relaxed_header_parser reload_into_ims request_body_max_size request_entities retry_on_error "
    "send_hit short_icon_urls sleep_after_fork snmp_access ssl_unclean_shutdown "
    "strip_query_terms tcp_recv_bufsize tls_outgoing_options umask unique_hostname "
    "unlinkd_program uri_whitespace useragent_log vary_ignore_expire via visible_hostname workers "
    // These only tune a directive that is itself reported.
    "cache_peer_access cache_peer_domain redirect_children url_rewrite_access url_rewrite_bypass "
    "url_rewrite_children url_rewrite_extras";
constexpr std::string_view kHarmlessStarts =
    "auth_ authenticate_ cache_swap_ client_ collapsed_forwarding delay_ digest_ err_ error_ "
    "ftp_e ftp_passive ftp_telnet ftp_user happy_eyeballs_ high_ icap_ incoming_ "
    "ipcache_ log_ logfile_ mail_ mark_client_ max_ maximum_ memory_ min_ minimum_ netdb_ "
    "pinger_ quick_abort_ refresh_ reply_ request_header_ response_delay_ server_ shared_ "
    "sslcrtd_ sslproxy_ store_ tcp_outgoing_";

std::vector<std::string> Words(std::string_view line) {
  std::vector<std::string> words;
  size_t start = line.find_first_not_of(kSpace);
  while (start != std::string_view::npos && line[start] != '#') {
    const size_t end = line.find_first_of(kSpace, start);
    words.emplace_back(line.substr(start, end - start));
    start = line.find_first_not_of(kSpace, end);
  }
  return words;
}

std::string_view WithoutCr(std::string_view line, const std::string& path, size_t number) {
  const size_t cr = std::min(line.find('\r'), line.size());
  if (!Trim(line.substr(cr)).empty()) {
    Fail("{}:{}: Squid does not end a line at a lone CR; save with LF line ends", path, number);
  }
  return line.substr(0, cr);
}

std::vector<std::string> Glob(const std::string& pattern) {
  glob_t found{};
  std::vector<std::string> paths;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): only the expansion of `~`, which is off, is unsafe.
  if (glob(pattern.c_str(), 0, nullptr, &found) == 0) {
    paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  }
  globfree(&found);
  return paths;
}

std::string GlobQuoted(std::string_view text) {
  std::string quoted;
  for (const char c : text) {
    if (c == '*' || c == '?' || c == '[' || c == '\\') quoted += '\\';
    quoted += c;
  }
  return quoted;
}

// The `if` blocks that are open in one file.
class Conditions {
 public:
  // Returns whether the directive was `if`, `else` or `endif`.
  bool Take(const Directive& directive) {
    if (directive.name == "if") {
      open_.push_back({Decide(Join(directive.words, "")), directive.origin});
      return true;
    }
    if (directive.name != "else" && directive.name != "endif") return false;
    if (open_.empty()) {
      Fail("{}: `{}` has no `if`; remove it", FileAndLine(directive.origin), directive.name);
    }
    if (directive.name == "endif") {
      open_.pop_back();
    } else if (open_.back().state != kUnknown) {
      open_.back().state = open_.back().state == kTrue ? kFalse : kTrue;
    }
    return true;
  }

  bool Skips() const { return !open_.empty() && open_.back().state == kFalse; }
  // Squid 5 heeds only the innermost `if`, which another version need not do.
  bool Doubtful() const {
    return std::ranges::any_of(open_, [](const Block& block) { return block.state != kTrue; });
  }
  void Finish() const {
    if (!open_.empty())
      Fail("{}: this `if` never ends; add `endif`", FileAndLine(open_.back().origin));
  }

 private:
  enum State : uint8_t { kFalse, kTrue, kUnknown };
  struct Block {
    State state;
    v1::Origin origin;
  };

  static State Decide(const std::string& test) {
    if (test == "true") return kTrue;
    if (test == "false") return kFalse;
    const auto sides = Split(test, '=');
    const auto plain = [](std::string_view side) {
      return side == "0" || (!side.empty() && side[0] != '0' &&
                             side.find_first_not_of("0123456789") == std::string_view::npos);
    };
    if (sides.size() != 2 || !std::ranges::all_of(sides, plain)) return kUnknown;
    return sides[0] == sides[1] ? kTrue : kFalse;
  }

  std::vector<Block> open_;
};

}  // namespace

Conf::Conf(const std::vector<std::string>& files, Files* elsewhere) : elsewhere_(elsewhere) {
  for (const std::string& file : files) {
    folder_ = fs::path(file).parent_path().string();
    if (!folder_.empty()) folder_ += '/';
    Read(file, false);
  }
}

void Conf::Warn(const v1::Origin& origin, std::string message) {
  warnings_.push_back({origin, std::move(message)});
}

std::string Conf::Load(const std::string& path) {
  std::string text = elsewhere_ ? elsewhere_->Read(path, kMaxBytes) : ReadFile(path, kMaxBytes);
  bytes_ += text.size();
  if (++files_ > kMaxFiles || bytes_ > kMaxBytes) {
    Fail("{}: the configuration passes {} files or 64 MiB here; make it smaller", path, kMaxFiles);
  }
  if (text.find('\0') != std::string::npos) {
    Fail("{}: this is UTF-16 or binary, which Squid cannot read; save it as UTF-8", path);
  }
  return text;
}

void Conf::Read(const std::string& path, bool conditional) {
  std::string text = Load(path);
  if (text.starts_with(kBom)) {
    Warn(At(path, 1), "Squid does not expect a byte order mark; save the file without one");
    text.erase(0, kBom.size());
  }
  open_.push_back(path);
  Conditions conditions;
  std::string joined;
  size_t number = 0;
  size_t first = 0;
  for (std::string_view line : Split(text, '\n')) {
    ++number;
    if (line.size() > kMaxLine) unread_.push_back({At(path, number), "a line too long for Squid"});
    line = WithoutCr(line, path, number);
    line.remove_prefix(std::min(line.find_first_not_of(kSpace), line.size()));
    if (line.empty() || line[0] == '#') continue;
    if (joined.empty()) first = number;
    joined += line;
    if (joined.back() == '\\') {
      joined.pop_back();
      continue;
    }
    const std::vector<std::string> words = Words(std::exchange(joined, ""));
    if (words.empty()) continue;
    Directive directive{words[0],
                        {words.begin() + 1, words.end()},
                        At(path, first),
                        quoted_values_,
                        conditional || conditions.Doubtful()};
    if (!conditions.Take(directive) && !conditions.Skips()) Take(std::move(directive));
  }
  if (!joined.empty()) Warn(At(path, first), "Squid drops a last line that ends in `\\`");
  conditions.Finish();
  open_.pop_back();
}

void Conf::Take(Directive directive) {
  if (directive.name == "include") {
    for (const std::string& pattern : directive.words) Include(pattern, directive);
    return;
  }
  if (directive.name == "configuration_includes_quoted_values") {
    quoted_values_ = !directive.words.empty() && Among(directive.words[0], "on enable");
  }
  directives_.push_back(std::move(directive));
}

void Conf::Include(const std::string& pattern, const Directive& directive) {
  const auto paths = Find(pattern, pattern.find_first_of("*?[") != std::string::npos);
  if (paths.empty()) {
    unread_.push_back({directive.origin, fmt::format("include {}, which was not found", pattern)});
  }
  for (const std::string& path : paths) {
    const auto same = [&](const std::string& open) {
      std::error_code ignored;
      return elsewhere_ ? open == path : fs::equivalent(open, path, ignored);
    };
    if (std::ranges::any_of(open_, same)) {
      Fail("{}: {} includes itself; break the cycle", FileAndLine(directive.origin),
           Printable(path));
    }
    if (open_.size() > kMaxDepth) {
      Fail("{}: includes nest over {} deep; flatten them", FileAndLine(directive.origin),
           kMaxDepth);
    }
    Read(path, directive.conditional);
  }
}

// The stated path, or else ever shorter ends of it beside the main file. Squid's working directory
// is not ours, so a relative path is tried as it stands last.
std::vector<std::string> Conf::Find(const std::string& path, bool is_glob) const {
  if (elsewhere_ != nullptr) return elsewhere_->Find(path, is_glob);
  std::vector<std::pair<std::string, std::string>> places;
  if (path.starts_with('/')) places.emplace_back("", path);
  std::string_view parent;
  std::string_view rest = path;
  for (const std::string_view part : Split(path, '/')) {
    // `conf.d/*.conf` must not become every `*.conf` beside the main file.
    const bool strays = is_glob && part == rest && !parent.empty() && !parent.starts_with("squid");
    if (!part.empty() && !strays) places.emplace_back(folder_, rest);
    rest.remove_prefix(std::min(part.size() + 1, rest.size()));
    parent = part;
  }
  if (!path.starts_with('/')) places.emplace_back("", path);
  for (const auto& [folder, name] : places) {
    auto found = is_glob ? Glob(GlobQuoted(folder) + name) : std::vector{folder + name};
    std::erase_if(found, [](const std::string& file) {
      std::error_code ignored;
      return !fs::is_regular_file(file, ignored);
    });
    if (!found.empty()) return found;
  }
  return {};
}

void Conf::ReadList(const std::string& path, const Directive& directive,
                    std::vector<Word>& values) {
  const auto found = Find(path, false);
  if (found.empty()) {
    const std::string doubt = fmt::format("the missing list {}", path);
    Warn(directive.origin, doubt + " may hold anything; put it beside the configuration");
    values.push_back({"", directive.origin, doubt});
    return;
  }
  const std::string text = Load(found[0]);
  size_t number = 0;
  for (std::string_view line : Split(text, '\n')) {
    const v1::Origin origin = At(found[0], ++number);
    std::string doubt;
    if (number == 1 && line.starts_with(kBom)) {
      line.remove_prefix(kBom.size());
      doubt = "a byte order mark before the first value of a list";
      Warn(origin, doubt + " hides it from Squid; save the file without one");
    }
    if (line.size() > kMaxListLine) values.push_back({"", origin, "a line too long for Squid"});
    std::vector<std::string> words = Words(WithoutCr(line, found[0], number));
    if (!directive.quoted_values && words.size() > 1) words = {Join(words, " ")};
    for (std::string& word : words) values.push_back({std::move(word), origin, doubt});
  }
}

std::vector<Word> Conf::Values(const Directive& directive, size_t first) {
  std::vector<Word> values;
  for (size_t i = first; i < directive.words.size(); ++i) {
    const std::string& word = directive.words[i];
    const size_t open = word.find_first_of("\"'");
    const std::string quoted =
        word.substr(open + 1, word.find_first_of("\"'", open + 1) - open - 1);
    const bool escapes = word.find_first_of("\\%") != std::string::npos;
    if (directive.quoted_values ? word.starts_with("parameters(") : open == 0) {
      ReadList(quoted, directive, values);
    } else if (word.find("${") != std::string::npos || word.starts_with("{{") || word[0] == '$') {
      values.push_back({"", directive.origin, "the value of a macro"});
    } else if (open != 0) {
      values.push_back({word, directive.origin, ""});
    } else if (escapes || word.size() != quoted.size() + 2) {
      values.push_back({"", directive.origin, "a quoted value with spaces or escapes"});
    } else {
      values.push_back({quoted, directive.origin, ""});
    }
  }
  return values;
}

std::string FileAndLine(const v1::Origin& origin) {
  return fmt::format("{}:{}", Printable(origin.file()), origin.line());
}

bool Among(std::string_view word, std::string_view list) {
  return std::ranges::count(Split(list, ' '), word) > 0;
}

bool IsHarmless(std::string_view name) {
  if (Among(name, "icap_enable icap_service")) return false;
  const auto starts = [&](std::string_view start) { return name.starts_with(start); };
  return Among(name, kHarmless) || std::ranges::any_of(Split(kHarmlessStarts, ' '), starts) ||
         name.ends_with("_timeout") || name.ends_with("_ttl") || name.ends_with("_lifetime");
}

}  // namespace evpack::importers::squid
