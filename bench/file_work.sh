#!/bin/bash
# Times unpacking and copying 5,000 files under `evpack run`, against bare bubblewrap, in $TMPDIR.
set -euo pipefail

rounds=${1:-9}
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
evpack init "$folder/eval" >/dev/null
cd "$folder/eval"
evpack drill >/dev/null

for ((file = 0; file < 5000; file++)); do
  ((file % 50)) || mkdir -p "tree/$((file / 50))"
  printf '%*s\n' $((file % 40 * 100)) "$file" >"tree/$((file / 50))/$file.txt"
done
tar -cf workspace/tree.tar tree
work=(sh -c 'tar --no-same-owner -xf tree.tar && cp -r tree copy')
bare=(bwrap --unshare-all --unshare-user --cap-drop ALL --die-with-parent --new-session
  --ro-bind /usr /usr --ro-bind-try /bin /bin --ro-bind-try /lib /lib --ro-bind-try /lib64 /lib64
  --proc /proc --dev /dev --tmpfs /tmp --bind workspace /workspace --chdir /workspace)

# timed NAME COMMAND... adds the microseconds that it took to the file NAME.
timed() {
  rm -rf workspace/tree workspace/copy
  local start=${EPOCHREALTIME/[.,]/}
  "${@:2}" </dev/null >log 2>&1 || { cat log >&2; exit 1; }
  echo $((${EPOCHREALTIME/[.,]/} - start)) >>"$1"
}
median() { sort -n "$1" | sed -n "$(((rounds + 1) / 2))p"; }

for ((round = 0; round < rounds; round++)); do
  timed bare "${bare[@]}" "${work[@]}"
  timed recorded evpack run -o "$round.evpack" -- "${work[@]}"
done

# A run that is fast because it recorded too little does not count.
packverify --policy policy.yaml ./*.evpack >log || { cat log >&2; exit 1; }
awk -v where="${TMPDIR:-/tmp}" -v bare="$(median bare)" -v recorded="$(median recorded)" 'BEGIN {
  printf "5,000 files unpacked and copied in %s: %.0f ms under evpack run, %.0f ms bare: %.2f times\n",
         where, recorded / 1000, bare / 1000, recorded / bare }'
