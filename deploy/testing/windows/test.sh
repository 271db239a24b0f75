#!/usr/bin/env bash
# Runs the Windows build, and the tests of it, in a Wine prefix that is made for the run.
#
#   test.sh [FLAG...]   runs the tests, and passes the flags on to `go test`
#   test.sh compile     only fills Go's build cache, which takes minutes the first time
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cd "$here/../../.."

readonly packages=(./deploy/testing/windows ./source/internal/scan)
go_windows() { GOOS=windows GOARCH=amd64 go "$@"; }

if [[ ${1-} == compile ]]; then
  go_windows build -buildvcs=false -o /dev/null ./cmd/chunkline
  go_windows test -tags wine -vet=off -exec true "${packages[@]}" >/dev/null
  exit
fi

for tool in wine wineserver x86_64-w64-mingw32-gcc; do
  if ! command -v "$tool" >/dev/null; then
    echo "test.sh: $tool is missing; on Debian, run: apt-get install wine wine64 gcc-mingw-w64-x86-64-win32" >&2
    exit 1
  fi
done

# The drives that the tests fill are in memory, which takes a mount namespace. Without one, those tests are skipped.
if [[ ${1-} != isolated ]] && unshare --mount true 2>/dev/null; then
  exec unshare --mount "$here/test.sh" isolated "$@"
fi

work=$(mktemp -d -t chunkline-wine.XXXXXX)
prefix=$work/prefix
finish() {
  WINEPREFIX=$prefix wineserver --kill || true # which ends the server of this prefix, and its processes
  WINEPREFIX=$prefix wineserver --wait
  umount --lazy "$work"/small-? 2>/dev/null || true
  rm -rf "$work"
}
trap finish EXIT

# Without Mono and Gecko, Wine has nothing to fetch. Without its menu builder, it writes nothing outside the prefix.
export WINEPREFIX=$prefix WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe=' TMPDIR=$work LC_ALL=C.UTF-8
unset DISPLAY WAYLAND_DISPLAY
mkdir "$prefix"
wineserver --persistent
# The first program fills the prefix, and starts the service control manager. Wine keeps no event log, but prints each
# event. Services inherit this program's output, so the tests read their events there.
HOME=$work WINEDEBUG=-all,+eventlog wine cmd /c exit &>"$work/events.log" &
boot=$!
go_windows build -buildvcs=false -o "$work/chunkline.exe" ./cmd/chunkline
wait "$boot" || { cat "$work/events.log" >&2 && exit 1; }

x86_64-w64-mingw32-gcc -shared -Wall -Werror -Wl,--image-base=0x178000000 -Wl,--disable-dynamicbase \
  -o "$prefix/drive_c/windows/system32/bcryptprimitives.dll" "$here/testdata/bcryptprimitives.c"
mkdir -p "$prefix/dosdevices/unc/server/share" "$prefix/drive_c/Program Files/chunkline" "$work/data"
mv "$work/chunkline.exe" "$prefix/drive_c/Program Files/chunkline"
ln -s "$work/events.log" "$prefix/drive_c/events.log"
ln -s "$work/data" "$prefix/dosdevices/d:"
if [[ ${1-} == isolated ]]; then
  shift
  for drive in s t; do
    mkdir "$work/small-$drive"
    mount -t tmpfs -o size=8m tmpfs "$work/small-$drive"
    ln -s "$work/small-$drive" "$prefix/dosdevices/$drive:"
  done
fi

# Two cases of the storage contract have tests of their own here. One has names that Windows cannot store. The other
# wants a removed file to leave its folder's listing while it is open, as it does on NTFS but not under Wine.
skipped='TestContract/./(OddNames|StaleDraftCannotBePublished)'
WINEDEBUG=-all go_windows test -tags wine -vet=off -exec wine -count=1 -parallel 8 -timeout 10m -skip "$skipped" "$@" "${packages[@]}"
