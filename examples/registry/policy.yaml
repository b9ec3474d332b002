# What the reviewer approves, for both runs. The public registry is not here.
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

# record.sh adds the keys and the workspace that `evpack init` made.
