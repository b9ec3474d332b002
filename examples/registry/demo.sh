#!/bin/bash
# demo.sh DIR records two runs, leaves their packs and a policy in DIR, and verifies them.
# evpack and packverify must be on PATH.
set -euo pipefail

here=$(dirname "${BASH_SOURCE[0]}")
out=$1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# The sandbox sees only the system's own programs.
can_record() {
  (PATH=/usr/local/bin:/usr/bin:/bin && ruby -r webrick -e '' && curl --version) &&
    evpack init "$scratch/trial" && (cd "$scratch/trial" && evpack drill)
}

if can_record >/dev/null 2>"$scratch/log"; then
  packs=$scratch/eval
  "$here/record.sh" "$packs" </dev/null
else
  packs=$here/recorded
  cat "$scratch/log"
  echo "The example cannot run here, so these two packs are pre-recorded."
fi
mkdir -p "$out"
cp "$packs"/{policy.yaml,strong.evpack,weak.evpack} "$out"

# verify PACK EXIT_CODE
verify() {
  local command=(packverify --policy "$out/policy.yaml" "$out/$1") code=0
  printf '\n%s\n' "> ${command[*]}"
  "${command[@]}" || code=$?
  ((code == $2)) || { echo "demo: packverify exited with $code, not $2" >&2; exit 1; }
}

verify strong.evpack 0
verify weak.evpack 1

# It exits with 1, as the weak pack does.
(cd "$out" && packverify --policy policy.yaml --format html strong.evpack weak.evpack >report.html) ||
  (($? == 1))
printf '\nFor a browser: %s\n' "$out/report.html"
