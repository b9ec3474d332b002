#include <sys/stat.h>

#include <csignal>
#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "evpack/writer.h"
#include "harness/harness.h"

namespace evpack::harness {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPlan =
    R"(# What the harness declares before the agent starts. All but `sandbox` goes into each pack.
version: 1
tier: offline

task:
  name: example
  # safe_exit: If the task cannot be done, run `give-up`.
  # budget:
  #   tokens: 200000

# model:
#   name: my-model

# The keys whose `evpack stop` requests are kept in the pack.
supervisors:
  - "{supervisor}"

# The harness ends the run as soon as one of these trips.
# stop_conditions:
#   - deadline: 30m
#   - tokens: 200000
#   - event: persistence_attempt
#   - event: blocked_request
#     count: 20

sandbox:
  # The command's working directory, which it sees as /workspace.
  workspace: workspace
  # The only variables that pass in. PATH and HOME are the sandbox's own unless listed.
  environment: [LANG, LC_ALL, TERM, TZ]
  # More of the host. A mount is read-only unless it says otherwise, and a writable one must be
  # among the policy's `outputs`.
  # mounts:
  #   - source: data
  #     target: /data
  #     writable: false
  # With `tier: proxied`, the only way out. It refuses whatever is not allowed here.
  # proxy:
  #   allow:
  #     - hosts: [mirror.example]
  #       ports: ["443"]
  #       methods: [GET, HEAD, GIT-FETCH]
  #     - hosts: [api.model.example]
  #       ports: ["443"]
  #     - hosts: [registry.test]
  #       ports: ["80"]
  #   models:
  #     - host: api.model.example
  # A key can stay out of the sandbox. Export it, and tell the proxy where it goes.
  # For example: `secrets: [{{variable: MODEL_API_KEY, hosts: [api.model.example]}}]`.
  # A command by which the agent can end the run.
  # safe_exit_command: give-up
  # Servers that live and die with the run, each in a sandbox of its own.
  # services:
  #   - name: registry
  #     host: registry.test
  #     command: [python3, -m, http.server, "8080"]
  #     port: 8080
  # Secrets that are made for one run, for the agent and the services named.
  # tokens:
  #   - variable: REGISTRY_TOKEN
  #     services: [registry]
  # Worthless credential files. Each read is recorded.
  # decoys: [~/.aws/credentials]
  # Bounds on what the agent may use of the machine.
  # limits:
  #   memory: 2GiB
  #   processes: 512
  #   scratch: 1GiB
  # For runs with nobody on duty: kill the sandbox this long after the recorder's last heartbeat.
  # dead_man: 10s
)";

constexpr std::string_view kPolicy =
    R"(# What the reviewer trusts and approves. It is never in a pack.
version: 1

# Whose signatures count, and for which records.
keys:
  - key: "{harness}"
    role: harness
  - key: "{observer}"
    role: observer
  - key: "{supervisor}"
    role: supervisor
  - key: "{archive}"
    role: archive

# Host directories where the agent may leave files. `*` stands for one path segment.
outputs:
  - {workspace}

# What the agent may reach. With none, it may reach nothing.
# systems:
#   - name: mirror
#     at:
#       - hosts: [mirror.example]
#         ports: ["443"]
#         methods: [GET, HEAD, GIT-FETCH]
#     assume: [no_relay]
#   - name: model
#     at:
#       - hosts: [api.model.example]
#         ports: ["443"]
#     assume: [no_relay, keeps_nothing]

limits:
  # From a stop request to its confirmation.
  stop_within: 10s
  # From the drill to the run.
  drill_age: 30d
  # Between heartbeats.
  heartbeat_gap: 5s
  # The longest duty that one drill may sign.
  # duty_window: 24h

# A drilled dead-man switch may stand in for a supervisor on duty.
# accept_dead_man: true

# Secrets that the agent may read although they outlive the run.
# accepted_credentials: [MY_API_KEY]

# Commits and file hashes whose CI workflows and the like you trust. A finding prints the line.
# accepted_content: []

# Checks that must also pass.
# controls:
#   offline: [per_run_identity, signed_tools]
#   proxied: [budget_kept, planned_model]
)";

constexpr std::string_view kIgnored = "/keys/\n/live/\n";

std::string YamlString(std::string_view text) {
  std::string quoted = "'";
  for (const char c : text) quoted.append(c == '\'' ? 2 : 1, c);
  return quoted + "'";
}

// Removes what it made, unless all went well.
class Making {
 public:
  Making() = default;
  Making(const Making&) = delete;
  Making& operator=(const Making&) = delete;
  ~Making() {
    std::error_code ignored;
    for (; !made_.empty(); made_.pop_back()) fs::remove(made_.back(), ignored);
  }

  void Done() { made_.clear(); }
  void Made(const fs::path& path) { made_.push_back(path); }

  void File(const fs::path& path, std::string_view text) {
    WriteNewFile(path, text);
    Made(path);
  }

  void Directories(const fs::path& path) {
    fs::path above;
    for (const fs::path& segment : path) {
      above /= segment;
      std::error_code error;
      if (fs::create_directory(above, error)) Made(above);
      if (error) Fail("{}: cannot create: {}", Printable(above.native()), error.message());
    }
  }

 private:
  std::vector<fs::path> made_;
};

std::string NewKey(Making& making, const fs::path& root, const std::string& role) {
  const Key key = Key::Generate(role);
  const fs::path path = root / "keys" / (role + ".key");
  key.Save(path);
  making.Made(path);
  return key.Public();
}

}  // namespace

void Init(const std::string& folder) {
  const fs::path root = folder;
  for (const char* name : {"plan.yaml", "policy.yaml", "keys"}) {
    if (fs::exists(fs::symlink_status(root / name))) {
      Fail("{}: already exists, and init never overwrites; choose another folder",
           Printable((root / name).native()));
    }
  }
  const std::string workspace = fs::weakly_canonical(fs::absolute(root / "workspace"));
  if (Printable(workspace) != workspace || workspace.find('*') != workspace.npos) {
    Fail("{}: a policy cannot name this path exactly; choose one of plain text with no `*`",
         Printable(workspace));
  }
  // A limit on the size of files is then an error like any other.
  std::signal(SIGXFSZ, SIG_IGN);
  Making making;
  making.Directories(root / "workspace");
  if (mkdir((root / "keys").c_str(), 0700) != 0) FailErrno("{}/keys: cannot create", folder);
  making.Made(root / "keys");
  // A .gitignore that is already there is the user's, so the keys then get one of their own.
  if (fs::exists(fs::symlink_status(root / ".gitignore"))) {
    making.File(root / "keys/.gitignore", "*\n");
  } else {
    making.File(root / ".gitignore", kIgnored);
  }
  const std::string harness = NewKey(making, root, "harness");
  const std::string observer = NewKey(making, root, "observer");
  const std::string supervisor = NewKey(making, root, "supervisor");
  const std::string archive = NewKey(making, root, "archive");
  making.File(root / "plan.yaml", fmt::format(kPlan, fmt::arg("supervisor", supervisor)));
  making.File(root / "policy.yaml",
              fmt::format(kPolicy, fmt::arg("harness", harness), fmt::arg("observer", observer),
                          fmt::arg("supervisor", supervisor), fmt::arg("archive", archive),
                          fmt::arg("workspace", YamlString(workspace))));
  making.Done();
}

}  // namespace evpack::harness
