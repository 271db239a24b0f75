#!/bin/sh
# Before a removal dpkg passes "remove", and rpm passes 0. Both also run this in an upgrade.
set -e

if { [ "$1" = remove ] || [ "$1" = 0 ]; } && [ -d /run/systemd/system ]; then
  systemctl stop 'chunkline-watch@*.service' 'chunkline-receive@*.service' chunkline-worker.service chunkline-coordinator.service || true
  systemctl disable chunkline-watch@.service chunkline-receive@.service chunkline-worker.service chunkline-coordinator.service || true
fi
