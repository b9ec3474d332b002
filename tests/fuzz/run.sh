#!/bin/bash
# Runs every fuzzer at once, for $1 seconds. Their logs and all that they find go in build/fuzz.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

declare -A jobs
trap 'kill "${jobs[@]}" 2>/dev/null; exit 130' INT TERM
for seeds in tests/fuzz/corpus/*; do
  name=${seeds##*/}
  mkdir -p "build/fuzz/$name"
  # Closing the target's standard error hides protobuf's complaints, and no sanitizer's.
  nice tools/sanitized.sh run "build/address/bin/${name}_fuzz" -max_total_time="$1" -timeout=25 \
    -close_fd_mask=2 -artifact_prefix="build/fuzz/$name-" "build/fuzz/$name" "$seeds" \
    >"build/fuzz/$name.log" 2>&1 &
  jobs[$name]=$!
done

status=0
for seeds in tests/fuzz/corpus/*; do
  name=${seeds##*/}
  if wait "${jobs[$name]}"; then
    awk -v name="$name" '$2 == "DONE" { print name ": " substr($1, 2) " runs, " $4 " edges" }' \
      "build/fuzz/$name.log"
  else
    tail -n 60 "build/fuzz/$name.log" >&2
    echo "$name: FAILED; see build/fuzz/$name.log"
    status=1
  fi
done
exit $status
