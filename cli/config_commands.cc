#include <algorithm>
#include <array>
#include <filesystem>
#include <iostream>
#include <memory>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/labels.h"
#include "config/config.h"
#include "importers/kinds.h"
#include "importers/lint.h"
#include "reports/wording.h"
#include "review/config_review.h"
#include "review/suggest.h"
#include "rules/host.h"
#include "verifier/policy.h"

namespace evpack::cli {
namespace {

using Json = nlohmann::ordered_json;
using verifier::Verdict;

struct ConfigArguments {
  std::string kind;
  std::vector<std::string> files;
  std::vector<std::string> as;

  std::string to;
  std::string protocol = "tcp";
  std::string method;
  std::string path;

  std::string policy;
  std::string format = "text";
  bool merge = false;
  bool suggest = false;
};

// Files that are read as one.
struct Group {
  std::string kind;
  std::vector<std::string> files;
};

// A cluster's policies add up, and a container needs its networks. Other files stand alone.
std::vector<Group> Groups(const ConfigArguments& arguments, bool merge) {
  const auto family = [](const std::string& kind) { return kind == "cilium" ? "k8s" : kind; };
  std::vector<Group> groups;
  for (const std::string& file : arguments.files) {
    const std::string kind = arguments.kind.empty() ? importers::DetectKind(file) : arguments.kind;
    const bool joins = merge || family(kind) == "k8s" || kind == "docker";
    auto group = std::ranges::find_if(
        groups, [&](const Group& other) { return joins && family(other.kind) == family(kind); });
    if (group == groups.end()) group = groups.insert(group, Group{kind});
    if (kind == "cilium") group->kind = kind;
    group->files.push_back(file);
  }
  return groups;
}

// Reads --to and its companions. A pod goes into `query`.
v1::Destinations Target(const ConfigArguments& arguments, importers::FenceQuery& query) {
  const bool lookup = arguments.protocol == "dns";
  std::string host = arguments.to;
  std::string port = "53";
  const size_t colon = host.rfind(':');
  if (colon != std::string::npos && !host.ends_with(']')) {
    port = host.substr(colon + 1);
    host.resize(colon);
  } else if (!lookup) {
    Fail("--to {}: add the port, as in example.com:443", arguments.to);
  }
  v1::Destinations target;
  if (host.starts_with("pod:")) {
    query.to_pod = ParseLabels({host.substr(4)}, "--to");
  } else if (const auto parsed = rules::ParseHost(host)) {
    target.add_hosts(parsed->text);
  } else {
    Fail(
        "--to {}: write a plain name or address and a port, as in example.com:443 or "
        "[2001:db8::1]:443",
        arguments.to);
  }
  target.add_protocols(lookup                        ? v1::PROTOCOL_DNS
                       : arguments.protocol == "udp" ? v1::PROTOCOL_UDP
                                                     : v1::PROTOCOL_TCP);
  if (!lookup) target.add_ports(port);
  if (!arguments.method.empty()) target.add_methods(arguments.method);
  if (!arguments.path.empty()) target.add_paths(arguments.path);
  if (rules::DestinationSet::Of(target).Empty())
    Fail("--to {}: only a name can be looked up", arguments.to);
  return target;
}

std::string Location(const v1::Origin& origin, const Group& group) {
  if (origin.file().empty()) return Printable(group.files[0]);
  return Printable(origin.file()) + (origin.line() == 0 ? "" : ":" + std::to_string(origin.line()));
}

int Reach(const ConfigArguments& arguments) {
  const std::vector<Group> groups = Groups(arguments, true);
  if (groups.size() > 1)
    Fail("{} is {} and {} is {}; ask about one kind at a time", groups[0].files[0], groups[0].kind,
         groups[1].files[0], groups[1].kind);
  importers::FenceQuery query{groups[0].files, ParseLabels(arguments.as, "--as")};
  const v1::Destinations target =
      arguments.to.empty() ? v1::Destinations() : Target(arguments, query);
  importers::Imported imported = importers::ImportFence(groups[0].kind, query);
  if (arguments.to.empty()) {
    for (const review::Remark& line : review::DescribeFences(imported.readings))
      std::cout << reports::Words(line) << '\n';
    return 0;
  }
  if (imported.to_pod) {
    v1::Network& network = *imported.readings.at(0).mutable_fence()->mutable_network();
    network.clear_exits();
    network.clear_relays();
    *network.add_exits() = *imported.to_pod;
  }
  constexpr std::array kWords = {"deny", "maybe", "allow"};
  const review::Answer answer = review::CanReach(imported.readings, target);
  std::cout << kWords.at(answer.word) << "  " << reports::Words(answer.reason) << '\n';
  return 0;
}

struct Checked {
  Group group;
  review::ConfigResult result;
  std::vector<importers::Warning> warnings;
};

void PrintText(const Checked& checked) {
  const auto& [group, result, warnings] = checked;
  std::cout << fmt::format("{}  {}, {}\n", Printable(Join(group.files, ", ")), group.kind,
                           Name(result.verdict));
  for (const verifier::Statement& assumption : result.assumptions)
    std::cout << "  assuming that " << reports::Words(assumption) << '\n';
  for (const auto& [obligation, finding, origin, example, is_cause] : result.findings) {
    if (!is_cause) continue;
    std::cout << fmt::format("{}: {} {}: {}\n", Location(origin, group), obligation,
                             Name(finding.verdict), reports::MessageOf(finding));
    if (!finding.path.empty()) std::cout << "    " << Join(finding.path, " -> ") << '\n';
    std::cout << "    fix: " << reports::FixOf(finding) << '\n';
  }
  for (const auto& [origin, message] : warnings)
    std::cout << Location(origin, group) << ": warning: " << Printable(message) << '\n';
}

Json ToJson(const Checked& checked) {
  const Group& group = checked.group;
  const auto placed = [&](const v1::Origin& origin, const Json& rest) {
    Json json = {{"file", Printable(origin.file().empty() ? group.files[0] : origin.file())},
                 {"line", origin.line() == 0 ? Json() : Json(origin.line())}};
    json.update(rest);
    return json;
  };
  Json json = {{"files", Json::array()},
               {"kind", group.kind},
               {"verdict", Name(checked.result.verdict)},
               {"assumptions", Json::array()},
               {"findings", Json::array()},
               {"warnings", Json::array()}};
  for (const verifier::Statement& assumption : checked.result.assumptions)
    json["assumptions"].push_back(reports::Words(assumption));
  for (const std::string& file : group.files) json["files"].push_back(Printable(file));
  for (const auto& [obligation, finding, origin, example, is_cause] : checked.result.findings) {
    json["findings"].push_back(
        placed(origin, {{"obligation", obligation},
                        {"code", Name(finding.what.code)},
                        {"verdict", Name(finding.verdict)},
                        {"message", reports::MessageOf(finding)},
                        {"witness", example.empty() ? Json() : Json(example)},
                        {"path", finding.path},
                        {"fix", reports::FixOf(finding)}}));
  }
  for (const auto& [origin, message] : checked.warnings)
    json["warnings"].push_back(placed(origin, {{"message", Printable(message)}}));
  return json;
}

// As comments, so that they can be appended with the block.
std::string OutcomeComments(const review::Suggestion& suggestion) {
  constexpr size_t kMostShown = 20;
  const review::Summary& outcome = suggestion.outcome;
  std::string text = fmt::format("# With this, {} of {} would pass.\n", outcome.passed,
                                 Count(outcome.packs, "pack"));
  size_t shown = 0;
  for (const review::Group& group : outcome.groups) {
    if (!group.finding.waiver.empty()) continue;
    if (shown++ == kMostShown) {
      text += "# - and more, which packverify lists\n";
      break;
    }
    text +=
        fmt::format("# - {} stays {} in {}{} {}: {}\n# fix: {}\n", group.obligation,
                    Name(group.finding.verdict), Count(group.packs, "pack"),
                    group.packs == 1 ? "," : ", such as", group.examples.front(),
                    Printable(reports::MessageOf(group)), Printable(reports::FixOf(group.finding)));
  }
  if (outcome.errors > 0) text += "# " + Count(outcome.errors, "file") + " could not be read.\n";
  for (const std::string& error : suggestion.unread) text += "# - " + error + "\n";
  return text;
}

// The policy that the shell appends standard output to, or nothing. A block for another policy
// could repeat one of its keys, and so spoil it.
std::string PolicyAtOutput() {
  std::error_code error;
  const std::filesystem::path path = std::filesystem::canonical("/dev/stdout", error);
  if (!std::filesystem::is_regular_file(path, error)) return "";
  try {
    config::ReadPolicy(path);
    return path;
  } catch (const Error&) {
    return "";
  }
}

int PrintSuggestion(const ConfigArguments& arguments) {
  const std::string policy = arguments.policy.empty() ? PolicyAtOutput() : arguments.policy;
  const review::Suggestion suggestion =
      review::Suggest(arguments.files, policy.empty() ? std::nullopt : std::optional(policy));
  if (!suggestion.appendable) {
    const std::string why = fmt::format(
        "{}: the block cannot be appended to this file; save it as UTF-8, under 2 MiB, with each "
        "top-level `key:` at the start of a line, and no `---` or `...` at the end",
        Printable(policy));
    std::error_code ignored;
    if (std::filesystem::equivalent(policy, "/dev/stdout", ignored)) Fail("{}", why);
    std::cerr << "evpack: warning: " << why << '\n';
  }
  std::cout << suggestion.block << OutcomeComments(suggestion);
  return 0;
}

int Check(const ConfigArguments& arguments) {
  if (arguments.suggest) return PrintSuggestion(arguments);
  if (arguments.policy.empty()) Fail("--policy is required, unless --suggest is given");
  const verifier::Policy policy(config::ReadPolicy(arguments.policy));
  Verdict worst = Verdict::kProven;
  Json configs = Json::array();
  for (const Group& group : Groups(arguments, arguments.merge)) {
    const importers::Imported imported =
        importers::ImportFence(group.kind, {group.files, ParseLabels(arguments.as, "--as")});
    const Checked checked{group, review::JudgeConfig(imported.readings, policy),
                          importers::Lint(imported)};
    worst = std::max(worst, checked.result.verdict);
    arguments.format == "json" ? configs.push_back(ToJson(checked)) : PrintText(checked);
  }
  const int exit_code = worst == Verdict::kRefuted ? 1 : worst == Verdict::kUnproven ? 3 : 0;
  if (arguments.format == "json")
    std::cout << Json{{"exit_code", exit_code}, {"configs", configs}}.dump(2) << '\n';
  return exit_code;
}

void AddShared(Command command, ConfigArguments& arguments, const std::string& files) {
  command.Choice("--kind", arguments.kind, importers::FenceKinds(),
                 "The kind of file; detected, unless given");
  command.Option("--as", arguments.as,
                 "Whose fence it is: src, ns, service, a pod's label, or another key of the kind; "
                 "may be repeated");
  command.Option("FILE", arguments.files, files, Command::kRequired);
}

}  // namespace

void AddConfigCommands(Command program) {
  const auto arguments = std::make_shared<ConfigArguments>();
  Command reach =
      program.Add("reach", "Say what a workload can reach under another sandbox's config");
  AddShared(reach, *arguments, "The config, with its overrides or further parts");
  reach.Option("--to", arguments->to,
               "HOST may be pod:ns=NAME;LABEL=VALUE; without --to, the rules are listed");
  reach.Choice("--protocol", arguments->protocol, {"tcp", "udp", "dns"},
               "With dns, ask about a lookup of HOST");
  reach.Option("--method", arguments->method, "An HTTP method; any, unless given");
  reach.Option("--path", arguments->path, "The start of a URL's path; any, unless given");
  reach.Run([arguments] { return Reach(*arguments); });

  Command check = program.Add("check", "Judge configs against a policy, before any run");
  AddShared(check, *arguments, "Configs; or with --suggest, packs and folders of them");
  check.Option("--policy", arguments->policy, "The reviewer's policy.yaml");
  check.Choice("--format", arguments->format, {"text", "json"}, "The form of the report");
  check.Flag("--merge", arguments->merge,
             "Read the Compose files as one project and its overrides");
  check.Flag("--suggest", arguments->suggest,
             "Print the lines that the policy needs for these packs");
  check.Run([arguments] { return Check(*arguments); });
}

}  // namespace evpack::cli
