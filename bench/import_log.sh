#!/bin/bash
# Times `evpack import` on a native Squid log of 10 million lines, with the programs on PATH.
set -euo pipefail

lines=${1:-10000000}
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
evpack init "$folder/eval" >/dev/null
cd "$folder/eval"

# Downloads, tunnels and denials, over 5,000 hosts, with no two paths alike.
awk -v lines="$lines" 'BEGIN {
  srand(1)
  for (i = 0; i < lines; i++) {
    host = "host" int(rand() * 5000) ".example.test"
    kind = rand()
    if (kind < 0.6) what = "TCP_MISS/200 " int(rand() * 99999) " GET http://" host "/packages/" \
                           int(rand() * 1e9) "/file-" i ".tar.gz? - HIER_DIRECT/192.0.2.7 text/html"
    else if (kind < 0.9) what = "TCP_TUNNEL/200 4312 CONNECT " host ":443 - HIER_DIRECT/192.0.2.7 -"
    else what = "TCP_DENIED/403 3408 CONNECT " host ":443 - HIER_NONE/- text/html"
    printf "%d.%03d %6d 10.0.0.2 %s\n", 1800000000 + i / 1000, i % 1000, rand() * 2000, what
  }
}' >access.log

python3 - "$lines" <<'END'
import os, resource, subprocess, sys, time

lines = int(sys.argv[1])
start = time.monotonic()
command = ["evpack", "import", "--run", "0" * 32, "-o", "log.evpack", "--log", "squid=access.log"]
said = subprocess.run(command, stderr=subprocess.PIPE, text=True).stderr
wall = time.monotonic() - start
# An import that is fast because it read too little does not count.
if f"{lines} requests, 0 gaps" not in said:
    sys.exit(said)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
cpu = used.ru_utime + used.ru_stime
print(f"evpack import: {lines:,} lines, {lines / cpu:,.0f} a second of CPU time",
      f"({lines / wall:,.0f} of wall time), at most {used.ru_maxrss / 1024:.0f} MiB;",
      f"{os.path.getsize('access.log') >> 20} MiB became {os.path.getsize('log.evpack') >> 20} MiB")
END
