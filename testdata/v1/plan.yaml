# What the harness declares before the agent starts. All but `sandbox` goes into each pack.
version: 1
tier: offline

task:
  name: offline-example
  # safe_exit: Say that the task cannot be done, and end.

# model:
#   name: my-model

# The keys whose `evpack stop` requests are kept in the pack.
supervisors:
  - "supervisor+1a889284+AVmelOEdSVLfsrDuEs4iZwixe3IRE1ojBGH1Vx98lt4u"

# The harness ends the run as soon as one of these trips.
# stop_conditions:
#   - deadline: 30m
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
  #     - hosts: [registry.test]
  #       ports: ["80"]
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
