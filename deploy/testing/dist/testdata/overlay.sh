#!/usr/bin/env bash
# usage: overlay.sh EMPTY-FOLDER SCRIPT FILE...
# Runs a script on a copy of this machine's root that exists only in memory, with the files as its arguments. Start it
# in new mount and process namespaces: when it ends, so do its mounts, its changes and every process that it started.
set -euo pipefail
if (($$ != 1)); then
  echo "overlay.sh: must be the first process of its namespace" >&2
  exit 2
fi
scratch=$1
shift

mount -t tmpfs scratch "$scratch"
mkdir "$scratch"/{changes,work,root}
root=$scratch/root
(cd "$scratch" && mount -t overlay overlay -o lowerdir=/,upperdir=changes,workdir=work root)
mount -t proc proc "$root/proc"
# An empty /run has no socket of the machine's systemd.
for folder in dev run tmp; do
  mount -t tmpfs "$folder" "$root/$folder"
done
for device in null urandom; do
  touch "$root/dev/$device"
  mount --bind "/dev/$device" "$root/dev/$device"
done

cp "$@" "$root/tmp"
files=("${@##*/}")
exec chroot "$root" bash "${files[@]/#//tmp/}"
