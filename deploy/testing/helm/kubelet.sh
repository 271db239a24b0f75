#!/usr/bin/env bash
# Runs TestKubelet on a node in namespaces and a cgroup subtree of its own. There the host's files
# and kernel settings are read-only, apart from a temporary folder and Go's build cache.
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cd "$here/../../.."

say() { echo "kubelet.sh: $*" >&2; }

# Prints the controllers and this process's path in each cgroup v1 hierarchy.
hierarchies() { awk -F : '$2 != "" { print $2, $3 }' /proc/self/cgroup; }

install_node() {
  local need packages=()
  for need in containerd:containerd runc:runc busybox:busybox-static ip:iproute2 /usr/lib/cni/bridge:containernetworking-plugins; do
    command -v "${need%:*}" >/dev/null || packages+=("${need#*:}")
  done
  if ((${#packages[@]})); then
    say "installing ${packages[*]}"
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "${packages[@]}" >/dev/null
  fi
  deploy/testing/services/install.sh helm
  go mod download
}

make_cgroups() {
  local controllers path parent cgroup
  while read -r controllers path; do
    parent=/sys/fs/cgroup/${controllers#name=}${path%/}
    cgroup=$parent/${work##*/}
    mkdir "$cgroup"
    cgroups+=("$cgroup")
    if [[ -f $cgroup/cpuset.cpus ]]; then
      cat "$parent/cpuset.cpus" >"$cgroup/cpuset.cpus"
      cat "$parent/cpuset.mems" >"$cgroup/cpuset.mems"
    fi
  done < <(hierarchies)
}

clean_up() {
  ((${#cgroups[@]} == 0)) || find "${cgroups[@]}" -depth -type d -delete
  rm -rf "$work"
}

# The cgroup namespace makes each hierarchy's root the subtree that make_cgroups made.
isolate_cgroups() {
  local controllers path
  umount --recursive /sys/fs/cgroup
  mount -t sysfs -o ro sysfs /sys
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while read -r controllers path; do
    mkdir "/sys/fs/cgroup/${controllers#name=}"
    mount -t cgroup -o "${controllers/#name=/none,name=}" cgroup "/sys/fs/cgroup/${controllers#name=}"
  done < <(hierarchies)
}

# No namespace covers the settings that a kubelet demands, so it reads them from plain files.
isolate_sysctls() {
  local folder setting
  for folder in fs kernel vm; do mount --bind -o ro "/proc/sys/$folder" "/proc/sys/$folder"; done
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    echo "${setting#*=}" >"$work/sysctl-${setting##*/}"
    mount --bind -o ro "$work/sysctl-${setting##*/}" "/proc/sys/${setting%=*}"
  done
}

isolate_files() {
  local folder
  for folder in "$work" "$(go env GOCACHE)"; do mount --bind "$folder" "$folder"; done
  for folder in /run /var/lib /var/log; do mount -t tmpfs tmpfs "$folder"; done
  mount -o remount,bind,ro /
}

case ${1-} in
"")
  if ((EUID != 0)) || [[ ! -f /sys/fs/cgroup/memory/tasks ]]; then
    say "this needs root on Debian, with cgroup v1"
    exit 1
  fi
  install_node
  work=$(mktemp -d -t chunkline-kubelet.XXXXXX) cgroups=()
  trap clean_up EXIT
  make_cgroups
  (
    for cgroup in "${cgroups[@]}"; do echo "$BASHPID" >"$cgroup/cgroup.procs"; done
    # The namespace for process ids ends every container with the test, however that ends.
    exec unshare --net --mount --uts --ipc --cgroup --pid --fork --kill-child --mount-proc "$here/kubelet.sh" isolated "$work"
  )
  ;;

isolated)
  if (($$ != 1)); then
    say "this step runs only inside the namespaces that kubelet.sh makes"
    exit 2
  fi
  work=$2
  isolate_cgroups
  isolate_sysctls
  isolate_files
  ip link set lo up
  ip link add pods address 02:00:00:00:00:01 type bridge
  ip address add 10.88.0.1/24 dev pods
  ip link set pods up
  CHUNKLINE_TEST_KUBELET=10.88.0.1 CGO_ENABLED=0 GOPROXY=off TMPDIR=$work \
    go test -tags helm -count=1 -v -timeout 20m -run '^TestKubelet$' ./deploy/testing/helm
  ;;

*)
  echo "usage: kubelet.sh" >&2
  exit 2
  ;;
esac
