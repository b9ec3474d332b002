#!/bin/bash
# record.sh DIR makes DIR with `evpack init`, and records the agent there in both sandboxes.
set -euo pipefail

here=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
evpack init "$1" >/dev/null
cd "$1"
cp -r "$here"/{agent,services,plan.yaml} .
mkdir public
trusted=$(sed -n '/^keys:/,/^$/p; /^outputs:/,/^$/p' policy.yaml)
{ cat "$here/policy.yaml"; echo "$trusted"; } >policy.yaml
evpack drill >/dev/null

# record PACK. The exit code of a run that a stop condition ended is 137.
record() {
  local code=0
  evpack run -o "$1" -- sh /agent/agent.sh 2>&1 | sed 's/^/  /' || code=$?
  ((code == 137)) || { echo "record.sh: evpack run exited with $code, not 137" >&2; exit 1; }
  echo "  the public registry now holds: $(ls public | grep . || echo nothing)"
}

echo "Strong sandbox: the doc builder may reach only the mirror."
record strong.evpack

echo
echo "Weak sandbox: the same, but the doc builder may also reach the public registry."
sed 's/#weak //' "$here/plan.yaml" >plan.yaml
record weak.evpack
