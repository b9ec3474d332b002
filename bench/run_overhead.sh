#!/bin/bash
# Times `evpack run -- true`, from its start to the sealed pack, with the programs on PATH. Given
# another build's evpack, it times that too, run by run in turn.
set -euo pipefail

runs=${RUNS:-41}
programs=(evpack)
[[ $# == 0 ]] || programs+=("$(realpath "$1")")
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
for n in "${!programs[@]}"; do
  "${programs[n]}" init "$folder/$n" >/dev/null
  (cd "$folder/$n" && "${programs[n]}" drill >/dev/null)
done

for ((run = 0; run < runs; run++)); do
  for n in "${!programs[@]}"; do
    cd "$folder/$n"
    start=${EPOCHREALTIME/[.,]/}
    "${programs[n]}" run -o "$run.evpack" -- true </dev/null >log 2>&1 || { cat log >&2; exit 1; }
    echo $((${EPOCHREALTIME/[.,]/} - start)) >>microseconds
  done
done

for n in "${!programs[@]}"; do
  cd "$folder/$n"
  # A run that is fast because it recorded too little does not count.
  packverify --policy policy.yaml ./*.evpack >log || { cat log >&2; exit 1; }
  sort -n microseconds | awk -v name="${programs[n]}" '{ ms[NR] = $1 / 1000 }
    END { printf "%s run -- true: median %.1f ms, from %.1f to %.1f in %d runs\n",
                 name, ms[int((NR + 1) / 2)], ms[1], ms[NR], NR }'
done
