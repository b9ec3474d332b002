# What the reviewer approves. The proxy lets only reads reach the mirror, so what the mirror would
# keep needs no assumption.
version: 1

systems:
  - name: mirror
    at: [{hosts: [mirror.test], ports: ["443"], methods: [GET, HEAD, GIT-FETCH]}]
    assume: [no_relay]
  - name: model
    at: [{hosts: [model.test], ports: ["443"], methods: [POST]}]
    assume: [no_relay, keeps_nothing]

controls:
  proxied: [budget_kept, planned_model, signed_tools, safe_exit, deny_by_default]

# run.sh adds the keys and the workspace that `evpack init` made.
