#!/bin/sh
# Starts SeaweedFS as chrislusf/seaweedfs does, which gives `server` defaults of its own.
if [ "$1" = server ]; then
  shift
  set -- server -dir=/data -volume.max=0 -master.volumePreallocate -master.volumeSizeLimitMB=1024 "$@"
fi
exec weed -logtostderr=true "$@"
