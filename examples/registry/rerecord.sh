#!/bin/bash
# Replaces the packs in recorded/, which the demo falls back on. Run `./dev build` first.
# A pack names the host's paths, so they are made in a mount namespace that has only neutral ones.
set -euo pipefail

here=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

system=()
for path in /usr /etc /bin /sbin /lib /lib64 /sys; do
  if [[ -L $path ]]; then
    system+=(--symlink "$(readlink "$path")" "$path")
  else
    system+=(--ro-bind-try "$path" "$path")
  fi
done

bwrap "${system[@]}" --dev /dev --bind /proc /proc --tmpfs /tmp --tmpfs /srv \
  --ro-bind "$here/../../build/bin" /opt/evpack --ro-bind "$here" /opt/example \
  --bind "$scratch" /mnt --chdir /srv --clearenv --setenv PATH /opt/evpack:/usr/bin:/bin \
  sh -c '/opt/example/record.sh demo && cp demo/policy.yaml demo/*.evpack /mnt'
mkdir -p "$here/recorded"
cp "$scratch"/{policy.yaml,strong.evpack,weak.evpack} "$here/recorded"
