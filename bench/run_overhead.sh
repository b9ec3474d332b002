#!/bin/bash
# Times `evpack run -- true`, from its start to the sealed pack, with the programs on PATH.
set -euo pipefail

runs=41
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
evpack init "$folder/eval" >/dev/null
cd "$folder/eval"
evpack drill >/dev/null

for ((run = 0; run < runs; run++)); do
  start=${EPOCHREALTIME/[.,]/}
  evpack run -o "$run.evpack" -- true </dev/null >log 2>&1 || { cat log >&2; exit 1; }
  echo $((${EPOCHREALTIME/[.,]/} - start))
done | sort -n >microseconds

# A run that is fast because it recorded too little does not count.
packverify --policy policy.yaml ./*.evpack >log || { cat log >&2; exit 1; }
awk '{ ms[NR] = $1 / 1000 }
     END { printf "evpack run -- true: median %.1f ms, from %.1f to %.1f in %d runs\n",
                  ms[(NR + 1) / 2], ms[1], ms[NR], NR }' microseconds
