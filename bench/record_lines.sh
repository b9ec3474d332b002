#!/bin/bash
# Times `evpack record` on a million lines through a pipe, with the programs on PATH.
set -euo pipefail

lines=${1:-1000000}
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
evpack init "$folder/eval" >/dev/null
cd "$folder/eval"

# Requests of six fields and tool calls, in turn.
awk -v lines="$lines" 'BEGIN {
  print "{\"source\":{\"id\":1,\"name\":\"bench\",\"vantage\":\"outside\"}}"
  for (i = 2; i < lines; i++) {
    if (i % 2) print "{\"tool_call\":{\"tool\":{\"name\":\"bash\"},\"outcome\":\"allowed\"}}"
    else print "{\"request\":{\"host\":\"host" i % 5000 ".example.test\",\"port\":443," \
               "\"protocol\":\"tcp\",\"method\":\"GET\",\"path\":\"/file-" i "\",\"outcome\":\"allowed\"}}"
  }
  print "{\"seal\":{}}"
}' >lines.jsonl

TIMEFORMAT='%R %U %S'
{ time evpack record -o run.evpack >answers; } 2>times < <(cat lines.jsonl)
# A recorder that is fast because it refused lines does not count.
[[ $(sed 1d answers) == "{\"sealed\":$lines}" ]]
awk -v lines="$lines" '{
  printf "evpack record: %d lines, %d a second of CPU time (%d of wall time)\n",
         lines, lines / ($2 + $3), lines / $1
}' times
