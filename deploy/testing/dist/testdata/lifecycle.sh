#!/usr/bin/env bash
# usage: FORMAT=deb|rpm BROKER=HOST:PORT overlay.sh FOLDER lifecycle.sh OLD-PACKAGE NEW-PACKAGE
# Installs a package, delivers files with its units' commands, upgrades it, removes it and installs it again.
set -Eeuo pipefail
if (($$ != 1)) || [[ $(stat --file-system --format=%T /) != overlayfs || $0 != /tmp/lifecycle.sh ]]; then
  echo "lifecycle.sh: changes the machine, and so runs only under overlay.sh" >&2
  exit 2
fi
trap 'echo "line $LINENO failed: $BASH_COMMAND"; tail -n 20 /tmp/*.log' ERR
old=$1 new=$2

if [[ $FORMAT == deb ]]; then
  # Images for containers have dpkg leave manual pages out.
  add() { dpkg --no-triggers --refuse-downgrade --force-unsafe-io --path-include='*' --install "$1"; }
  remove() { dpkg --no-triggers --purge chunkline; }
else
  # The machine's rpm database need not know what the package requires.
  add() { rpm --upgrade --nodeps --includedocs "$1"; }
  remove() { rpm --erase --nodeps chunkline; }
fi

# There is no systemd here, so this notes what it is asked to do.
mkdir -p /run/systemd/system
rm -f /usr/bin/systemctl
printf '#!/bin/sh\necho "$*" >>/tmp/systemctl.log\n' >/usr/bin/systemctl
chmod +x /usr/bin/systemctl
asked() { grep -c -e "$1" /tmp/systemctl.log || true; }

# The machine may have chunkline already.
remove &>/dev/null || true
userdel chunkline &>/dev/null || true
rm -rf /etc/chunkline /var/lib/chunkline /srv/chunkline
: >/tmp/systemctl.log

as_chunkline=(setpriv --reuid chunkline --regid chunkline --init-groups)
running=()

# start UNIT INSTANCE runs an installed unit's command as its user.
start() {
  local unit=/usr/lib/systemd/system/$1.service command
  grep -qx User=chunkline "$unit"
  command=$(sed -n "s|%i|$2|g; s|%E|/etc|g; s|%S|/var/lib|g; s|^Environment=\(.*\)|\1;|p; s|^ExecStart=|exec |p" "$unit")
  "${as_chunkline[@]}" sh -c "$command" &>>"/tmp/$1.log" &
  running+=($!)
}

# deliver NAME runs a watcher and a receiver until a new file has arrived and the watcher has its receipt.
deliver() {
  start chunkline-receive@ incoming
  start chunkline-watch@ outgoing
  head -c 2000000 /dev/urandom >"/srv/chunkline/$1"
  mv "/srv/chunkline/$1" /srv/chunkline/outgoing/
  until cmp -s "/srv/chunkline/outgoing/$1" "/srv/chunkline/incoming/$1" && grep -q "^published $1" /tmp/chunkline-watch@.log; do
    kill -0 "${running[0]}"
    kill -0 "${running[1]}"
    ((SECONDS < 200))
    sleep 0.1
  done
  kill "${running[@]}"
  wait "${running[0]}"
  wait "${running[1]}"
  running=()
}

kept() { find /etc/chunkline /var/lib/chunkline /srv/chunkline -printf '%p %u:%g %m\n' -type f -exec sha256sum {} \; | sort; }

add "$old"
[[ $(chunkline version) == 'chunkline v1.0.0-rc.1 '* ]]
[[ $(stat --format='%U:%G %a' /etc/chunkline) == 'root:chunkline 750' ]]
[[ $(asked daemon-reload) == 1 && $(asked start) == 0 && $(asked enable) == 0 ]]
[[ $(zcat /usr/share/man/man1/chunkline-send.1.gz) == *'\-\-brokers'* ]]
[[ $(bash -c 'source /usr/share/bash-completion/completions/chunkline; complete -p chunkline') ]]
ls /usr/share/zsh/*/_chunkline /usr/share/fish/vendor_completions.d/chunkline.fish /usr/lib/sysusers.d/chunkline.conf \
  /usr/lib/systemd/system/chunkline-{worker,coordinator}.service /usr/share/doc/chunkline/docs/getting-started.md

for example in watch-outgoing receive-incoming; do
  sed "s/^brokers: .*/brokers: $BROKER/" "/usr/share/chunkline/examples/$example.yaml" >"/etc/chunkline/$example.yaml"
done
echo 'min-age: 100ms' >>/etc/chunkline/watch-outgoing.yaml
install -d -o chunkline -g chunkline /srv/chunkline/outgoing
deliver first

chmod 770 /srv/chunkline
before=$(kept)
[[ $before == */var/lib/chunkline/watch-outgoing/* && $before == */var/lib/chunkline/receive-incoming/* ]]
add "$new"
[[ $(chunkline version) == 'chunkline v1.0.0 '* && $(kept) == "$before" ]]
[[ $(asked '^try-restart chunkline-watch@') == 1 && $(asked 'restart.*coordinator') == 0 && $(asked '^stop') == 0 ]]
deliver second

before=$(kept)
remove
[[ ! -e /usr/bin/chunkline && ! -e /usr/lib/systemd/system/chunkline-worker.service && ! -e /usr/share/chunkline ]]
[[ $(kept) == "$before" && $(asked '^stop chunkline-watch@') == 1 ]]

# With its journal the watcher sends nothing twice.
add "$new"
deliver third
[[ $(grep -c '^sent ' /tmp/chunkline-watch@.log) == 3 ]]
