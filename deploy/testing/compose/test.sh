#!/usr/bin/env bash
# Runs this package's tests of docker-compose.yml.
#
#   test.sh stand-in   on a Docker engine of its own, which has no network but its own loopback
#   test.sh real       on the engine that `docker` talks to, with the images that the file names
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cd "$here/../../.."

run_tests() { CHUNKLINE_TEST_COMPOSE=$1 go test -count=1 -v -timeout 20m ./deploy/testing/compose; }

case ${1-} in
real)
  run_tests real
  ;;

stand-in)
  if ((EUID != 0)); then
    echo "test.sh: starting a Docker engine needs root. To use your own engine, run: make test-compose IMAGES=real" >&2
    exit 1
  fi
  "$here/install.sh"
  go mod download
  work=$(mktemp -d -t chunkline-compose.XXXXXX)
  trap 'rm -rf "$work"' EXIT
  # The namespace for process ids ends every container with the test, however that ends.
  unshare --net --mount --pid --fork --kill-child --mount-proc "$here/test.sh" isolated "$work"
  ;;

isolated)
  if (($$ != 1)); then
    echo "test.sh: this step runs only inside the namespaces that \`test.sh stand-in\` makes" >&2
    exit 2
  fi
  work=$2
  cache=$(cd "${CHUNKLINE_TEST_CACHE:-.cache}" && pwd)
  ip link set lo up
  mount -t tmpfs tmpfs /run

  unset DOCKER_CONTEXT DOCKER_TLS_VERIFY
  export DOCKER_HOST=unix:///run/docker.sock DOCKER_CONFIG=$work/client DOCKER_BUILDKIT=0 GOPROXY=off TMPDIR=$work
  mkdir -p "$DOCKER_CONFIG/cli-plugins"
  ln -s "$cache/compose/bin/docker-compose" "$DOCKER_CONFIG/cli-plugins/"
  # Docker passes this proxy to every container. Nothing listens there, so whatever uses it fails.
  echo '{"proxies": {"default": {"httpProxy": "http://127.0.0.1:3128", "httpsProxy": "http://127.0.0.1:3128"}}}' >"$DOCKER_CONFIG/config.json"
  echo '{}' >"$work/daemon.json"
  dockerd --config-file "$work/daemon.json" --data-root "$work/data" --host "$DOCKER_HOST" &>"$work/dockerd.log" &
  engine=$!
  trap 'kill "$engine" 2>/dev/null && wait "$engine"' EXIT
  until docker version &>/dev/null; do
    if ! kill -0 "$engine" 2>/dev/null || ((SECONDS > 120)); then
      echo "test.sh: dockerd did not start:" >&2
      tail -n 20 "$work/dockerd.log" >&2
      exit 1
    fi
    sleep 0.5
  done

  export GO_IMAGE=stand-in/golang KAFKA_IMAGE=stand-in/kafka S3_IMAGE=stand-in/seaweedfs PROMETHEUS_IMAGE=stand-in/prometheus
  "$here/standins/build.sh" "$cache" "$work"
  echo "test.sh: engine and stand-in images ready after $SECONDS s"
  run_tests stand-in
  ;;

*)
  echo "usage: test.sh stand-in | real" >&2
  exit 2
  ;;
esac
