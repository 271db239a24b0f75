#!/bin/sh
# dpkg passes "configure", and after an upgrade the old version. rpm passes 1, or 2 after an upgrade.
set -e

getent group chunkline >/dev/null || groupadd --system chunkline
getent passwd chunkline >/dev/null ||
  useradd --system --gid chunkline --home-dir /var/lib/chunkline --no-create-home --shell /usr/sbin/nologin --comment chunkline chunkline

# These are not the package's own, so neither an upgrade nor a removal touches them or their permissions.
[ -e /etc/chunkline ] || install -d -m 750 -g chunkline /etc/chunkline
[ -e /var/lib/chunkline ] || install -d -m 750 -o chunkline -g chunkline /var/lib/chunkline
[ -e /srv/chunkline ] || install -d -m 755 -o chunkline -g chunkline /srv/chunkline

[ -d /run/systemd/system ] || exit 0
systemctl daemon-reload || true
if [ "$1" = 2 ] || { [ "$1" = configure ] && [ -n "$2" ]; }; then
  systemctl try-restart 'chunkline-watch@*.service' 'chunkline-receive@*.service' || true
  # A cluster is upgraded in an order that one machine cannot know.
  for role in coordinator worker; do
    if systemctl --quiet is-active "chunkline-$role.service"; then
      echo "chunkline-$role still runs the old version. Restart the coordinators one at a time, and then the workers."
    fi
  done
fi
