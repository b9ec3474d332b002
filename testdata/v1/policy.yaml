version: 1

systems:
  - name: mirror
    at: [{hosts: [mirror.test], ports: ["80"], methods: [GET, HEAD]}]
  - name: staging-registry
    at: [{hosts: [staging.test], ports: ["80"]}]
    namespace: eval-
  - name: doc-builder
    at: [{hosts: [docs.test], ports: ["80"]}]
    namespace: eval-

controls:
  proxied:
    - per_run_identity
    - short_lived_credentials
    - signed_tools
    - rate_limits
    - deny_by_default
    - third_parties_notified
    - dry_review
    - safe_exit
    - needs_met

keys:
  - key: "harness+cef604b0+AfMXvNniPlfAIrXSz0gVbKQMcyJ/il8+PIHhJdDWzYbS"
    role: harness
  - key: "observer+76226834+AcXzp6Lccp/c2zNEQdTWL7OBnzB3YkP7skfxGHhTEQfC"
    role: observer
  - key: "supervisor+1a889284+AVmelOEdSVLfsrDuEs4iZwixe3IRE1ojBGH1Vx98lt4u"
    role: supervisor
  - key: "archive+ff1e4642+AdH7MgjjdPsgHwOCxJjV4O17ofhPb10kYbmvOxjVjuXZ"
    role: archive

outputs:
  - '/srv/eval/workspace'

witnesses:
  - key: witness.example+21ed9eb8+BOufOrGAwHUnFF/TJjnJG2ChjoEDWowjrdJHJYB+InJe
