#!/usr/bin/env bash
# Installs Apache Kafka, MinIO, SeaweedFS, Garage, Azurite, a KDC and what the Java and Python senders need for the tests,
# into the repository's .cache folder or the one named by CHUNKLINE_TEST_CACHE. With the argument
# `bench` it adds s5cmd and rclone and checks for rsync and sqlite3, and with `python` it installs only Python and its
# packages, which include ruff and mypy. With `helm` it installs only Helm, etcd and the control plane of Kubernetes.
# What is there in the right version is left alone.
set -euo pipefail

# Kafka's version is in pom.xml, and those of the Python packages in the requirements files of ../../senders.
readonly minio=minio-server=2025.01.20.14.49.07
readonly seaweedfs=seaweedfs=4.18
readonly garage=garage=2.2.0
readonly krb5=krb5=1.22.2
readonly nodejs=nodejs=22.22.3
readonly azurite=3.37.0
readonly openjdk=openjdk=17.0.18
readonly maven=maven=3.9.16
readonly python=python=3.12.15
readonly contestants=(s5cmd=2.3.0 rclone=1.73.3)
readonly kubernetes=(kubernetes-helm=4.2.0 kubernetes-server=1.34.3 etcd=3.4.16)
readonly copy_jars=org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies

if [[ $* && $* != bench && $* != python && $* != helm ]]; then
  echo "usage: install.sh [bench | python | helm]" >&2
  exit 2
fi

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cache=${CHUNKLINE_TEST_CACHE:-$here/../../../.cache}
mkdir -p "$cache"
cache=$(cd "$cache" && pwd)

say() { echo "install.sh: $*" >&2; }
has() { command -v "$1" >/dev/null; }

# has_package PREFIX NAME=VERSION
has_package() { compgen -G "$1/conda-meta/${2/=/-}-*.json" >/dev/null; }

# conda_install FOLDER NAME=VERSION...
conda_install() {
  local prefix=$cache/$1 package tool missing=
  shift
  for package; do
    has_package "$prefix" "$package" || missing=yes
  done
  [[ $missing ]] || return 0

  for tool in micromamba mamba conda; do
    if has "$tool"; then
      say "installing $* into $prefix"
      rm -rf "$prefix"
      "$tool" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2
      return
    fi
  done
  say "cannot install $*: none of micromamba, mamba and conda is on PATH. Install one and run this again."
  exit 1
}

# A runtime alone will not do, since the tests compile the Java sender.
has_jdk_17() {
  local modules
  modules=$(java --list-modules 2>/dev/null) || return 1
  [[ $modules =~ jdk\.compiler@([0-9]+) ]] && ((BASH_REMATCH[1] >= 17))
}

install_java() {
  has_jdk_17 && return
  conda_install java "$openjdk"
  export JAVA_HOME=$cache/java/lib/jvm PATH=$cache/java/bin:$PATH
}

# The copy of pom.xml beside the jars says what they were fetched for.
install_kafka() {
  cmp -s "$here/pom.xml" "$cache/kafka/pom.xml" && return
  local mvn=mvn fresh=$cache/kafka.new
  if ! has mvn; then
    conda_install maven "$maven" "$openjdk" # it still runs on the Java of PATH, with the certificates that one trusts
    mvn=$cache/maven/bin/mvn
  fi
  say "installing Apache Kafka into $cache/kafka"
  rm -rf "$fresh"
  mkdir "$fresh"
  cp "$here/pom.xml" "$fresh"
  "$mvn" --batch-mode --quiet --file "$fresh/pom.xml" "$copy_jars" -DincludeScope=runtime -DoutputDirectory="$fresh" >&2
  rm -rf "$fresh/target" "$cache/kafka"
  mv "$fresh" "$cache/kafka"
}

# The requirements.txt in the environment says what was installed.
install_python() {
  local files=("$here/../../senders/python/requirements.txt" "$here/../../senders/requirements-lint.txt")
  conda_install python "$python"
  cat "${files[@]}" | cmp -s - "$cache/python/requirements.txt" && return
  say "installing the Python sender's packages, ruff and mypy into $cache/python"
  "$cache/python/bin/python" -I -m pip install --quiet --disable-pip-version-check --root-user-action ignore \
    --only-binary :all: --no-warn-script-location "${files[@]/#/--requirement=}" >&2
  cat "${files[@]}" >"$cache/python/requirements.txt"
}

# The file named version says what was installed.
install_azurite() {
  [[ $(cat "$cache/azurite/version" 2>/dev/null) == "$azurite" ]] && return
  say "installing Azurite into $cache/azurite"
  rm -rf "$cache/azurite"
  PATH=$cache/node/bin:$PATH npm install --prefix "$cache/azurite" --ignore-scripts --no-audit --no-fund --no-update-notifier \
    --loglevel error "azurite@$azurite" >&2
  echo "$azurite" >"$cache/azurite/version"
}

if [[ $* == helm ]]; then
  conda_install kubernetes "${kubernetes[@]}"
  exit
fi
install_python
if [[ $* == python ]]; then
  exit
fi
conda_install node "$nodejs"
install_azurite & # it mostly waits for downloads
azurite_job=$!
conda_install minio "$minio"
conda_install seaweedfs "$seaweedfs"
conda_install garage "$garage"
conda_install krb5 "$krb5"
install_java
install_kafka
wait "$azurite_job"
if [[ $* == bench ]]; then
  conda_install contestants "${contestants[@]}"
  if ! has rsync || ! has sqlite3; then
    say "the benchmark needs rsync 3.2.4 or later and sqlite3; on Debian, run: apt-get install rsync sqlite3"
    exit 1
  fi
fi
