#include "harness/jobs/run_inputs.h"

#include <unistd.h>

#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/file.h"
#include "base/shell.h"
#include "base/text.h"
#include "config/place.h"
#include "config/yaml.h"

namespace evpack::harness {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLargestFenceTest = size_t{16} << 20;

std::string ShellLine(std::vector<std::string> words) {
  for (std::string& word : words) word = ShellWord(word);
  return Join(words, " ") + "\n";
}

SignedStream ReadFenceTest(const std::string& path) {
  const std::string name = Printable(path);
  SignedStream test = SignedStream::Parse(ReadFile(path, kLargestFenceTest), name);
  if (!test.header.standalone || !test.Find(v1::Record::kProbe).has_probe()) {
    Fail("{}: is not a fence test; make one with `evpack fence-test -o FILE`", name);
  }
  return test;
}

// A plan alone cannot be held to this, because --via is not in it.
void CheckWayOut(const config::PlanFile& file, const config::Place& plan,
                 const RunOptions& options) {
  if (options.learn) return;
  if (options.via.empty()) {
    if (file.plan.tier() != v1::TIER_PROXIED || file.sandbox.has_proxy()) return;
    plan["tier"].Refuse(
        "a `proxied` run needs a proxy; add `sandbox.proxy`, give --via, or write `tier: offline`");
  }
  if (file.sandbox.has_proxy()) {
    plan["sandbox"]["proxy"].Refuse(
        "a run has one proxy; remove `sandbox.proxy`, or leave out --via");
  }
  if (file.plan.tier() == v1::TIER_OFFLINE) {
    plan["tier"].Refuse("an `offline` run has no proxy; write `tier: proxied`, or leave out --via");
  }
  if (!options.fence_test.empty()) {
    Fail("a fence test does not probe the proxy of --via; leave out --fence-test");
  }
}

void CheckOptions(const RunOptions& options) {
  const ContainerOptions& containers = options.containers;
  if (!containers.image.empty() && !containers.compose.empty()) {
    Fail("give --image or --compose, not both");
  }
  if (!containers.service.empty() && containers.compose.empty()) {
    Fail("--service names one of a Compose project's; give --compose FILE too");
  }
  if (options.learn && !options.via.empty()) Fail("a run has one proxy; give --learn or --via");
  if (options.learn && !options.fence_test.empty()) {
    Fail("a fence test is of the plan's fence, which --learn widens; leave out --fence-test");
  }
  if (!containers.any()) {
    if (options.command.empty()) Fail("COMMAND is required\nsee `evpack run --help`");
  } else if (!options.via.empty()) {
    Fail("--via is not for containers; use `sandbox.proxy`, or make your proxy a Compose service");
  } else if (!options.fence_test.empty()) {
    Fail("a fence test is not of containers, which each run probes; leave out --fence-test");
  }
}

void CheckForContainers(const v1::Sandbox& settings, const config::Place& sandbox) {
  if (!settings.limits().scratch().empty()) {
    sandbox["limits"]["scratch"].Refuse(
        "an engine cannot bound a container's scratch space; remove `scratch`");
  }
}

}  // namespace

std::string UnusedRunId(const Folder& folder, const std::string& hex) {
  const std::optional<std::string> id = ParseRunId(hex);
  if (!id) {
    Fail("--run {}: give 32 random hex digits, as from `openssl rand -hex 16`", Printable(hex));
  }
  // A second run would take over the first one's stop socket.
  if (fs::exists(folder.SocketPath(*id))) {
    Fail("--run {}: another run has this id; draw a new one for each run", hex);
  }
  return *id;
}

std::string NewPackPath(const std::string& name) {
  const fs::path path = fs::absolute(name);
  if (fs::exists(fs::symlink_status(path))) {
    Fail("{}: already exists, and evidence is never overwritten; choose another name with -o",
         Printable(name));
  }
  if (access(path.parent_path().c_str(), W_OK | X_OK) != 0) {
    FailErrno("{}: cannot create a file in its folder", Printable(name));
  }
  return fs::weakly_canonical(path);
}

RunInputs::RunInputs(const Folder& folder, const RunOptions& options) {
  CheckOptions(options);
  const std::string& path = folder.plan_path();
  const std::string plan = ReadFile(path, config::kMaxYamlBytes);
  file = config::ParsePlan(plan, path);
  for (const config::Node& document : config::ParseYaml(plan, path)) {
    if (document.kind != config::Node::Kind::kMap) continue;
    const config::Place place(document, path);
    CheckWayOut(file, place, options);
    if (options.containers.any()) CheckForContainers(file.sandbox, place["sandbox"]);
  }
  if (options.learn) {
    file.sandbox.mutable_proxy()->set_learn(true);
    if (file.plan.tier() == v1::TIER_OFFLINE) file.plan.set_tier(v1::TIER_PROXIED);
  }
  if (!options.workspace.empty()) {
    std::error_code error;
    if (!fs::is_directory(options.workspace, error)) {
      Fail("--workspace {}: is no directory; create it first", Printable(options.workspace));
    }
    file.sandbox.set_workspace(fs::canonical(options.workspace));
  }
  if (!options.fence_test.empty()) fence_test = ReadFenceTest(options.fence_test);
  for (const std::string& name : std::set(options.attach.begin(), options.attach.end())) {
    if (name != "command" && name != "plan") {
      Fail("cannot attach '{}'; choose from command and plan", Printable(name));
    }
    attachments.emplace_back(name, name == "plan" ? plan : ShellLine(options.command));
  }
}

}  // namespace evpack::harness
