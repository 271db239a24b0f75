#!/bin/sh
# The settings, the state, the delivered files and their user stay, even after a purge.
set -e

if [ -d /run/systemd/system ]; then
  systemctl daemon-reload || true
fi
