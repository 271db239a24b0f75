# The .deb and the .rpm. `make dist` runs nfpm in a folder that it has filled with this file and those named here.
name: chunkline
arch: ${ARCH}
version: ${VERSION}
version_schema: none
release: "1"
section: net
maintainer: The chunkline project
description: |-
  Moves files of any size through Kafka
  chunkline sends files through Kafka into a directory or a bucket. Every
  delivered file is whole, and checked against the sender's checksum.
recommends: [ca-certificates]

contents:
  - {src: chunkline, dst: /usr/bin/chunkline}
  - {src: systemd/*.service, dst: /usr/lib/systemd/system/}
  - {src: systemd/chunkline.sysusers, dst: /usr/lib/sysusers.d/chunkline.conf}
  - {dst: /usr/share/chunkline, type: dir}
  - {dst: /usr/share/chunkline/examples, type: dir}
  - {src: systemd/*.yaml, dst: /usr/share/chunkline/examples/}
  - {src: doc, dst: /usr/share/doc/chunkline, type: tree}
  - {src: man/*, dst: /usr/share/man/man1/}
  - {src: completion.bash, dst: /usr/share/bash-completion/completions/chunkline}
  - {src: completion.fish, dst: /usr/share/fish/vendor_completions.d/chunkline.fish}
  - {src: completion.zsh, dst: /usr/share/zsh/vendor-completions/_chunkline, packager: deb}
  - {src: completion.zsh, dst: /usr/share/zsh/site-functions/_chunkline, packager: rpm}

scripts:
  postinstall: postinstall.sh
  preremove: preremove.sh
  postremove: postremove.sh

overrides:
  deb:
    depends: [passwd]

rpm:
  buildhost: localhost # so that the builder's name stays out of the package
  requires:
    post: [/usr/sbin/useradd]
