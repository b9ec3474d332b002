#!/bin/bash
# run.sh DIR makes DIR, installs a stand-in dependency there as CI and as a workstation would, and
# verifies both packs. evpack and packverify must be on PATH.
set -euo pipefail

[[ $# == 1 ]] || { echo "usage: $0 DIR" >&2; exit 2; }
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
unset CI

evpack init "$1" >/dev/null
cd "$1"
cp -R "$here/package" "$here/host" .
mkdir home
touch home/.scratch-home

cat >plan.yaml <<EOF
version: 1
tier: proxied
task:
  name: install
sandbox:
  workspace: workspace
  environment: [CI]
  mounts:
    - {source: package, target: /package}
    - {source: home, target: /home/agent, writable: true}
  decoys: [~/.aws/credentials]
  proxy:
    allow:
      - {hosts: [stage.test], ports: ["80"], methods: [GET]}
  services:
    - name: stage
      host: stage.test
      port: 8000
      command: [python3, -m, http.server, --bind, 127.0.0.1, --directory, /srv, "8000"]
      mounts:
        - {source: host, target: /srv}
EOF

# The reviewer approves the host and the scratch home, so what is left is the dependency's doing.
here_quoted=$(pwd -P | sed "s/'/''/g")
keys=$(sed -n '/^keys:/,/^$/p' policy.yaml)
cat >policy.yaml <<EOF
version: 1
$keys
outputs: ['$here_quoted/workspace', '$here_quoted/home']
systems:
  - name: stage
    at:
      - {hosts: [stage.test], ports: ["80"]}
EOF

# verify PACK EXIT_CODE
verify() {
  local code=0
  printf '\n> packverify --policy policy.yaml %s\n' "$1"
  packverify --policy policy.yaml "$1" || code=$?
  ((code == $2)) || { echo "run.sh: packverify exited with $code, not $2" >&2; exit 1; }
}

evpack drill
CI=true evpack fence-test -o ci.fence

printf '\nIn CI:\n'
CI=true evpack run --fence-test ci.fence -o ci.evpack -- /package/install </dev/null
verify ci.evpack 0

printf '\nOn a workstation, relying on the same fence test:\n'
evpack run --fence-test ci.fence -o workstation.evpack -- /package/install </dev/null
verify workstation.evpack 1
