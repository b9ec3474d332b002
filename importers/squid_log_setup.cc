#include "importers/squid_log_setup.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "importers/squid_conf.h"

namespace evpack::importers {
namespace {

namespace fs = std::filesystem;

std::string Doubt(const squid::Directive& directive, std::string_view what) {
  return fmt::format("{}: {}", squid::FileAndLine(directive.origin), what);
}

// `formats` holds the `logformat`s so far, by name.
AccessLog ReadAccessLog(const squid::Directive& directive,
                        const std::map<std::string, SquidLogSetup>& formats) {
  const std::string& place = directive.words.front();
  AccessLog log{place.substr(place.find(':') + 1), {.where = squid::FileAndLine(directive.origin)}};
  std::string doubt;
  // Without a module, a path means stdio.
  if (!place.starts_with("stdio:") && place.find(':') != std::string::npos) {
    doubt = "only `stdio:` loses no line when its reader is slow";
  }
  for (size_t i = 1; i < directive.words.size(); ++i) {
    const std::string& word = directive.words[i];
    const size_t equals = word.find('=');
    if (word.starts_with("logformat=") || (i == 1 && equals == std::string::npos)) {
      const std::string name = word.substr(equals + 1);
      log.setup.format = name;
      if (formats.contains(name)) log.setup = formats.at(name);
    } else if (word == "on-error=drop") {
      doubt = "`on-error=drop` loses lines";
    } else if (equals == std::string::npos && word != "all") {
      doubt = "an ACL on `access_log` leaves requests out";
    }
  }
  if (directive.conditional) doubt = "this `access_log` is under an `if`";
  if (!doubt.empty()) log.setup.doubt = Doubt(directive, doubt);
  return log;
}

// What spoils every log, if `directive` does.
std::string GeneralDoubt(const squid::Directive& directive) {
  if (directive.name == "workers" && directive.words.front() != "1" &&
      directive.words.front() != "0") {
    return Doubt(directive, "one of several workers can die unseen");
  }
  if (directive.name == "log_access") return Doubt(directive, "`log_access` leaves requests out");
  return "";
}

std::vector<AccessLog> ReadAccessLogs(const squid::Conf& conf) {
  std::map<std::string, SquidLogSetup> formats;
  std::vector<AccessLog> logs;
  std::string general;
  std::string hidden;
  for (const squid::Directive& directive : conf.directives()) {
    const std::vector<std::string>& words = directive.words;
    if (words.empty()) continue;
    if (general.empty()) general = GeneralDoubt(directive);
    if (directive.name == "logformat") {
      formats[words.front()] = {Join({words.begin() + 1, words.end()}, " "),
                                squid::FileAndLine(directive.origin), ""};
    }
    if (directive.name != "access_log" && directive.name != "cache_access_log") continue;
    if (words.front() == "none") {
      // It hides requests from the logs below it only.
      hidden = Doubt(directive, "`access_log none` leaves requests out");
      continue;
    }
    logs.push_back(ReadAccessLog(directive, formats));
    if (!hidden.empty()) logs.back().setup.doubt = hidden;
  }
  if (logs.empty()) {
    logs.emplace_back().setup.doubt =
        hidden.empty() ? "the configuration has no `access_log stdio:PATH`" : hidden;
  }
  if (!conf.unread().empty()) {
    general =
        squid::FileAndLine(conf.unread().front().origin) + ": some configuration was not read";
  }
  for (AccessLog& log : logs) {
    if (!general.empty()) log.setup.doubt = general;
  }
  return logs;
}

// Keeps those that pass the test, if any do.
template <typename Test>
void Prefer(std::vector<AccessLog>& logs, Test test) {
  if (std::ranges::any_of(logs, test)) std::erase_if(logs, std::not_fn(test));
}

// What follows the time and the process's name, as in `2026/01/31 08:00:00 kid1| message`.
std::string_view MessageOf(std::string_view line) {
  const size_t bar = line.find("| ");
  return bar == std::string_view::npos ? "" : Trim(line.substr(bar + 2));
}

}  // namespace

AccessLog WholeAccessLog(const squid::Conf& conf) {
  for (const squid::Directive& directive : conf.directives()) {
    if (directive.name == "buffered_logs" && Join(directive.words, " ") != "off") {
      Fail("{}", Doubt(directive, "`buffered_logs` holds lines back; remove it"));
    }
  }
  const std::vector<AccessLog> logs = ReadAccessLogs(conf);
  for (const AccessLog& log : logs) {
    if (log.setup.doubt.empty()) return log;
  }
  Fail("{}; log every request with a first line such as `access_log stdio:/tmp/access.log`",
       logs.front().setup.doubt);
}

SquidLogSetup ReadSquidLogSetup(const std::vector<std::string>& configs, const std::string& log) {
  if (configs.empty())
    return {.doubt = "no squid.conf shows what is logged; add --fence squid=FILE"};
  std::vector<AccessLog> logs = ReadAccessLogs(squid::Conf(configs));
  Prefer(logs, [&log](const AccessLog& each) {
    std::error_code missing;
    return each.path == log || fs::equivalent(each.path, log, missing);
  });
  Prefer(logs, [&log](const AccessLog& each) {
    // A rotated log has a number after its name.
    const fs::path name = fs::path(each.path).filename();
    return name == fs::path(log).filename() || name == fs::path(log).stem();
  });
  SquidLogSetup setup = logs.front().setup;
  for (const AccessLog& other : logs) {
    if (other.setup.format != setup.format) setup.format.clear();
    if (setup.doubt.empty()) setup.doubt = other.setup.doubt;
  }
  return setup;
}

CacheLog::CacheLog(std::string path) : path_(std::move(path)) {
  struct stat status {};
  if (stat(path_.c_str(), &status) != 0) return;
  if (!S_ISREG(status.st_mode)) Fail("{}: --cache-log must be a plain file", path_);
  inode_ = status.st_ino;
  offset_ = static_cast<uint64_t>(status.st_size);
}

std::string CacheLog::Doubt(bool from_first_open) const {
  struct stat status {};
  if (stat(path_.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return path_ + " is missing";
  if (offset_ > 0 && status.st_ino != inode_) return path_ + " was replaced";
  std::ifstream file(path_, std::ios::binary);
  bool served_before = false;
  bool served = false;
  bool exited = false;
  std::string line;
  for (uint64_t at = 0; std::getline(file, line); at += line.size() + 1) {
    const std::string_view message = MessageOf(line);
    const bool serves = message.starts_with("Accepting ");
    const bool exits =
        message.starts_with("Squid Cache (") && message.ends_with("Exiting normally.");
    if (at < offset_) {
      served_before = (served_before || serves) && !exits;
      continue;
    }
    if (message.starts_with("Reconfiguring Squid") ||
        (served && message.starts_with("Starting Squid"))) {
      return path_ + " shows that Squid restarted or reconfigured";
    }
    served = served || serves;
    // Warnings quote what clients send, so the exit counts only as Squid's last word.
    if (!message.starts_with("Removing PID file")) exited = exits;
  }
  if (!served || (served_before && !from_first_open)) {
    return path_ + " does not show Squid starting after the import did";
  }
  return exited ? "" : path_ + " does not end with Squid exiting normally";
}

}  // namespace evpack::importers
