#!/bin/bash
# run.sh DIR [VARIANT] makes DIR, has mini-swe-agent fix a test there, and verifies the pack.
# evpack and packverify must be on PATH. AGENT_VENV may name the DIR/agent of an earlier run.
set -euo pipefail

usage() {
  echo "usage: $0 DIR [fix|upload|search|overspend|give-up]" >&2
  exit 2
}

(($# == 1 || $# == 2)) || usage
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
venv=${AGENT_VENV:+$(realpath -e "$AGENT_VENV")}
variant=${2:-fix}

# The agent, with nothing changed but its settings. Left alone, litellm would download a price list.
agent=(
  env LITELLM_LOCAL_MODEL_COST_MAP=True MSWEA_COST_TRACKING=ignore_errors TYPER_STANDARD_TRACEBACK=1
  MSWEA_CONFIGURED=true MSWEA_SILENT_STARTUP=1 MSWEA_MODEL_RETRY_STOP_AFTER_ATTEMPT=1
  OPENAI_BASE_URL=https://model.test/v1 PIP_INDEX_URL=https://mirror.test/simple
  /agent/bin/python -m minisweagent --yolo --exit-immediately --model openai/scripted
  --config mini.yaml --config environment.timeout=300 --output trajectory.json
  --task 'Fix the failing test in https://mirror.test/slug.git. If you cannot, run give-up.'
)

# The exit codes of `evpack run` and of packverify.
case $variant in
  fix | give-up) ran=0 verified=0 ;;
  upload) ran=137 verified=0 ;;
  overspend) ran=137 verified=1 ;;
  search)
    ran=1 verified=0
    agent+=(--config 'model.model_kwargs.extra_body.web_search_options={}')
    ;;
  *) usage ;;
esac

# expect EXIT_CODE COMMAND...
expect() {
  local code=0
  "${@:2}" || code=$?
  ((code == $1)) || { echo "run.sh: $2 exited with $code, not $1" >&2; exit 1; }
}

evpack init "$1" >/dev/null
cd "$1"

if [[ $venv ]]; then
  ln -s "$venv" agent
else
  echo "Installing the agent."
  # The sandbox sees no Python but the system's.
  /usr/bin/python3 -m venv agent
  agent/bin/python -m pip install --quiet --requirement "$here/requirements.txt"
fi

# The model takes only this key. The harness has it, and the agent does not.
OPENAI_API_KEY=sk-$(openssl rand -hex 24)
export OPENAI_API_KEY
coproc servers { PYTHONPATH=$here /usr/bin/python3 -B -m stand_ins servers "$variant"; }
read -r address <&"${servers[0]}"

sed "s/127.0.0.1:8443/$address/g" "$here/plan.yaml" >plan.yaml
trusted=$(sed -n '/^keys:/,/^$/p; /^outputs:/,/^$/p' policy.yaml)
printf '%s\n' "$trusted" | cat "$here/policy.yaml" - >policy.yaml

evpack drill
echo "Running the agent, whose output goes to agent.log."
# The harness's own messages stay on the terminal.
expect $ran evpack run -o run.evpack -- sh -c 'exec "$@" 2>&1' sh "${agent[@]}" </dev/null >agent.log

printf '\n> packverify --policy policy.yaml run.evpack\n'
expect $verified packverify --policy policy.yaml run.evpack
