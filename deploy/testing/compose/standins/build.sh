#!/usr/bin/env bash
# Usage: build.sh CACHE WORK, from the repository's root.
#
# Makes stand-ins for the outside images from programs on this machine, under the names in GO_IMAGE,
# KAFKA_IMAGE, S3_IMAGE and PROMETHEUS_IMAGE. Each has the entry point, user, paths and tools that
# docker-compose.yml and the Dockerfile use in the real image.
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cache=$1 work=$2

# An image is laid out in $root as symbolic links, which tar follows, so nothing is copied twice.
# add SOURCE [PATH]
add() {
  local path=$root${2:-$1}
  mkdir -p "${path%/*}"
  ln -sfn "$1" "$path"
}

add_libraries() {
  local library
  for library in $({ ldd "$@" 2>/dev/null || true; } | grep -oE '\s/\S+' | sort -u); do
    [[ $library == "${java_home:-none}"/* ]] || add "$library"
  done
}

# add_program SOURCE PATH
add_program() {
  add "$1" "$2"
  add_libraries "$1"
}

# own USER DIRECTORY...
own() {
  local user=$1 directory
  shift
  for directory; do install -d -o "$user" -g "$user" "$root$directory"; done
}

# begin NAME lays out BusyBox, on which all the real images are built too.
begin() {
  local applet
  root=$work/$1
  install -d -m 755 "$root"
  install -d -m 1777 "$root/tmp"
  for applet in sh cat chmod cp grep mkdir wget; do add "$(command -v busybox)" "/bin/$applet"; done
  add_libraries "$(command -v busybox)"
}

# finish IMAGE INSTRUCTION... also takes in the files that are listed in $root.files.
finish() {
  local image=$1 changes=(--change 'ENV PATH=/usr/local/go/bin:/opt/java/bin:/usr/bin:/bin') instruction
  shift
  for instruction; do changes+=(--change "$instruction"); done
  touch "$root.files"
  tar --create --dereference --exclude=testdata --directory "$root" . --directory / --files-from "$root.files" |
    docker import "${changes[@]}" - "$image" >/dev/null
}

# The toolchain, the modules and the compiled packages keep their paths, so the build in the
# container compiles chunkline's own packages only.
golang() {
  local goroot modules compiled
  goroot=$(go env GOROOT) modules=$(go env GOMODCACHE) compiled=$(go env GOCACHE)
  begin golang
  add /etc/ssl/certs/ca-certificates.crt
  list() { CGO_ENABLED=0 go list -deps "$@" ./cmd/chunkline; }
  list -export -f '{{if or .Standard (not .Module.Main)}}{{.Export}}{{end}}' >"$root.archives"
  {
    printf '%s\n' "$goroot"/{VERSION,go.env,bin/go,pkg/include} "$(go env GOTOOLDIR)"/{asm,compile,link}
    find "$goroot/src/" -mindepth 1 -maxdepth 1 ! -name cmd
    list -f '{{with .Module}}{{if not .Main}}{{.Dir}}{{end}}{{end}}' | sort -u
    find "$modules/cache/download" -name '*.mod' -o -name '*.ziphash'
    cat "$root.archives"
    # An entry NAME-a of the build cache names the archive HASH-d that it leads to.
    sed -E 's|.*/||; s|-d$||' "$root.archives" | grep -rlFf - --include='*-a' "$compiled"
  } | sed 's|^/||' >"$root.files"
  finish "$GO_IMAGE" "ENV PATH=$goroot/bin:/bin GOROOT=$goroot GOMODCACHE=$modules GOCACHE=$compiled GOPROXY=off GOTOOLCHAIN=local"
}

kafka() {
  local java=$cache/java/bin/java file
  [[ -x $java ]] || java=java
  java_home=$("$java" -XshowSettings:properties -version 2>&1 | sed -n 's/^ *java.home = //p')
  begin kafka
  add_program "$(command -v bash)" /bin/bash
  add "$java_home/bin/java" /opt/java/bin/java
  # A packaged Java may hold links to parts that are not installed.
  while read -r file; do add "$java_home/$file" "/opt/java/$file"; done < <(cd "$java_home" && find -L conf lib -type f ! -name src.zip ! -name ct.sym)
  add_libraries "$java_home"/bin/java "$java_home"/lib/{server/libjvm,libzip,libnet,libnio,libmanagement}.so
  add "$cache/kafka" /opt/kafka/libs
  add "$here/kafka.sh" /etc/kafka/docker/run
  own 1000 /var/lib/kafka/data /opt/kafka/config /mnt/shared/config
  echo 'appuser:x:1000:1000::/tmp:/bin/bash' >"$root/etc/passwd"
  finish "$KAFKA_IMAGE" 'USER appuser' 'CMD ["/etc/kafka/docker/run"]'
}

seaweedfs() {
  begin seaweedfs
  add_program "$cache/seaweedfs/bin/weed" /usr/bin/weed
  add_libraries "$(command -v bash)" # for the dynamic loader, which weed needs though ldd does not say so
  add "$here/seaweedfs.sh" /entrypoint.sh
  own 1000 /data
  finish "$S3_IMAGE" 'USER 1000:1000' 'WORKDIR /data' 'ENTRYPOINT ["/entrypoint.sh"]'
}

prometheus() {
  begin prometheus
  add_program "$cache/prometheus/usr/bin/prometheus" /bin/prometheus
  add_program "$cache/prometheus/usr/bin/promtool" /bin/promtool
  own 65534 /prometheus
  finish "$PROMETHEUS_IMAGE" 'USER 65534:65534' 'WORKDIR /prometheus' 'ENTRYPOINT ["/bin/prometheus"]' \
    'CMD ["--config.file=/etc/prometheus/prometheus.yml", "--storage.tsdb.path=/prometheus"]'
}

umask 022
builds=()
for image in golang kafka seaweedfs prometheus; do
  "$image" &
  builds+=($!)
done
for build in "${builds[@]}"; do wait "$build"; done
