#!/usr/bin/env bash
# Installs what test.sh needs beyond the test servers: Docker's engine and BusyBox from Debian's
# packages, and Prometheus and Docker Compose into the cache folder. What is there is left alone.
set -euo pipefail

readonly compose=docker-compose=5.5.1

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cache=${CHUNKLINE_TEST_CACHE:-$here/../../../.cache}
"$here/../services/install.sh"
cache=$(cd "$cache" && pwd)

say() { echo "install.sh: $*" >&2; }
has() { command -v "$1" >/dev/null; }

packages=()
for need in dockerd:docker.io docker:docker.io busybox:busybox-static ip:iproute2 unshare:util-linux curl:curl; do
  has "${need%:*}" || packages+=("${need#*:}")
done

if ((${#packages[@]})) || [[ ! -x $cache/prometheus/usr/bin/promtool ]]; then
  if ! has apt-get || ((EUID != 0)); then
    say "the stand-in images need root and Debian's packages. With a Docker engine of your own, run: make test-compose IMAGES=real"
    exit 1
  fi
  apt-get update -qq
fi
if ((${#packages[@]})); then
  say "installing ${packages[*]}"
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "${packages[@]}" >/dev/null
fi

# Unpacked only: installing the package would start a server.
if [[ ! -x $cache/prometheus/usr/bin/promtool ]]; then
  say "unpacking Prometheus into $cache/prometheus"
  download=$(mktemp -d)
  trap 'rm -rf "$download"' EXIT
  chmod 777 "$download" # apt downloads as a user of its own
  (cd "$download" && apt-get download -qq prometheus)
  dpkg-deb --extract "$download"/*.deb "$cache/prometheus"
fi

compgen -G "$cache/compose/conda-meta/${compose/=/-}-*.json" >/dev/null && exit
for tool in micromamba mamba conda; do
  has "$tool" || continue
  say "installing $compose into $cache/compose"
  rm -rf "$cache/compose"
  "$tool" create --yes --quiet --prefix "$cache/compose" --override-channels --channel conda-forge "$compose" >&2
  exit
done
say "cannot install $compose: none of micromamba, mamba and conda is on PATH. Install one and run this again."
exit 1
