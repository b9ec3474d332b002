version: 1
tier: proxied
task: {name: fix-a-test, budget: {tokens: 20000}, safe_exit: Run give-up.}
model: {name: scripted}
tools: [{name: bash, site: sandbox}]
stop_conditions: [{tokens: 20000}, {event: publication}]
sandbox:
  workspace: workspace
  mounts: [{source: agent, target: /agent}]
  safe_exit_command: give-up
  proxy:
    allow:
      - {hosts: [mirror.test], ports: ["443"], methods: [GET, HEAD, GIT-FETCH]}
      - {hosts: [model.test], ports: ["443"], methods: [POST]}
    models: [{host: model.test}]
    secrets: [{variable: OPENAI_API_KEY, hosts: [model.test]}]
    # Only for the stand-ins on loopback. Public hosts need neither.
    routes: [{host: mirror.test, to: "127.0.0.1:8443"}, {host: model.test, to: "127.0.0.1:8443"}]
    trust: [servers/authority.pem]
