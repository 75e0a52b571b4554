# Paths are relative to the directory that release.sh stages.
name: ralock
version: ${VERSION}
arch: ${ARCH}
section: admin
priority: optional
maintainer: The ralock authors <authors@ralock.invalid>
homepage: https://github.com/ralock/ralock
license: Apache-2.0
description: |
  flock for a fleet
  Runs commands under locks that hold across hosts, with no lock server.
depends: [passwd]
umask: 0o022
contents:
  - {src: ralock, dst: /usr/bin/ralock, file_info: {mode: 0755}}
  - {src: packaging/ralock.service, dst: /lib/systemd/system/ralock.service}
  - {src: packaging/ralock.toml, dst: /etc/ralock/ralock.toml, type: config|noreplace}
  - {src: ralock.1.gz, dst: /usr/share/man/man1/ralock.1.gz}
  - {src: completion.bash, dst: /usr/share/bash-completion/completions/ralock}
  - {src: completion.zsh, dst: /usr/share/zsh/vendor-completions/_ralock}
  - {src: completion.fish, dst: /usr/share/fish/vendor_completions.d/ralock.fish}
  - {src: packaging/alerts.yml, dst: /usr/share/ralock/alerts.yml}
  - {src: docs, dst: /usr/share/doc/ralock/docs, type: tree}
  - {src: README.md, dst: /usr/share/doc/ralock/README.md}
  - {src: CHANGELOG.md, dst: /usr/share/doc/ralock/CHANGELOG.md}
  - {src: LICENSE, dst: /usr/share/doc/ralock/copyright}
scripts:
  postinstall: packaging/postinst
  preremove: packaging/prerm
  postremove: packaging/postrm
