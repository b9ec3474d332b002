#!/bin/bash
# Times `evpack run -- true`, from its start to the sealed pack, with the programs on PATH. Given
# another build's evpack, it times that too, run by run in turn. With FILES set, the workspace holds
# that many files, which the scan must find unchanged.
set -euo pipefail

files=${FILES:-0}
runs=${RUNS:-$((files > 0 ? 7 : 41))}
programs=(evpack)
[[ $# == 0 ]] || programs+=("$(realpath "$1")")
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

mkdir "$folder/workspace"
# A repository with ten files to a folder. Half are installed packages, and one in a hundred of the
# others is a build file, which is hashed.
python3 - "$folder/workspace" "$files" <<'END'
import pathlib, sys
for n in range(int(sys.argv[2])):
    part = "node_modules" if n // 1000 % 2 else "src"
    path = pathlib.Path(sys.argv[1], part, f"package-{n // 100}", f"lib-{n // 10 % 10}")
    path.mkdir(parents=True, exist_ok=True)
    (path / ("package.json" if n % 100 == 0 else f"module-{n % 10}.js")).write_text(f"{n}\n" * 50)
END
((files == 0)) || git init -q "$folder/workspace"

for n in "${!programs[@]}"; do
  "${programs[n]}" init "$folder/$n" >/dev/null
  (cd "$folder/$n" && "${programs[n]}" drill >/dev/null && rmdir workspace)
done

for ((run = 0; run < runs; run++)); do
  for n in "${!programs[@]}"; do
    cd "$folder/$n"
    mv ../workspace .
    start=${EPOCHREALTIME/[.,]/}
    "${programs[n]}" run -o "$run.evpack" -- true </dev/null >log 2>&1 || { cat log >&2; exit 1; }
    echo $((${EPOCHREALTIME/[.,]/} - start)) >>microseconds
    mv workspace ..
  done
done

for n in "${!programs[@]}"; do
  cd "$folder/$n"
  # A run that is fast because it recorded too little does not count.
  packverify --policy policy.yaml ./*.evpack >log || { cat log >&2; exit 1; }
  sort -n microseconds | awk -v name="${programs[n]}" -v files="$files" '{ ms[NR] = $1 / 1000 }
    END { printf "%s run -- true: median %.1f ms, from %.1f to %.1f in %d runs on %d files\n",
                 name, ms[int((NR + 1) / 2)], ms[1], ms[NR], NR, files }'
done
