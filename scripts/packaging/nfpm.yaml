# The Debian package and the rpm. Paths are relative to the directory that release.sh stages.
name: ralock
version: ${VERSION}
version_schema: none
arch: ${ARCH}
section: admin
priority: optional
maintainer: The ralock authors <authors@ralock.invalid>
homepage: https://github.com/ralock/ralock
# Of all that the binary contains.
license: Apache-2.0 AND BSD-2-Clause AND BSD-3-Clause AND MIT AND MPL-2.0
description: |
  Locks across a fleet of hosts, used like flock
  Every host runs the same small agent, and a command runs one at a time
  across all of them. There is no lock server. When a lock is lost, its
  command is stopped before another can start.
umask: 0o022
contents:
  - {src: ralock, dst: /usr/bin/ralock, file_info: {mode: 0755}}
  - {src: packaging/ralock.service, dst: /usr/lib/systemd/system/ralock.service}
  - {src: packaging/ralock.toml, dst: /etc/ralock/ralock.toml, type: config|noreplace}
  - {src: completion.bash, dst: /usr/share/bash-completion/completions/ralock}
  - {src: completion.fish, dst: /usr/share/fish/vendor_completions.d/ralock.fish}
  - {src: packaging/alerts.yml, dst: /usr/share/ralock/alerts.yml}
  - {src: kubernetes, dst: /usr/share/ralock/kubernetes, type: tree}
  - {src: docs, dst: /usr/share/doc/ralock/docs, type: tree}
  - {src: README.md, dst: /usr/share/doc/ralock/README.md}
  - {src: CHANGELOG.md, dst: /usr/share/doc/ralock/CHANGELOG.md}

  - {packager: deb, src: ralock.1.gz, dst: /usr/share/man/man1/ralock.1.gz}
  - {packager: deb, src: completion.zsh, dst: /usr/share/zsh/vendor-completions/_ralock}
  - {packager: deb, src: copyright, dst: /usr/share/doc/ralock/copyright}
  - {packager: deb, src: changelog.gz, dst: /usr/share/doc/ralock/changelog.gz}
  - {packager: deb, src: packaging/lintian-overrides, dst: /usr/share/lintian/overrides/ralock}

  - {packager: rpm, src: ralock.1.gz, dst: /usr/share/man/man1/ralock.1.gz, type: doc}
  - {packager: rpm, src: completion.zsh, dst: /usr/share/zsh/site-functions/_ralock}
  - {packager: rpm, src: LICENSE, dst: /usr/share/licenses/ralock/LICENSE, type: license}
  - {packager: rpm, src: NOTICES, dst: /usr/share/licenses/ralock/NOTICES, type: license}
  # An rpm removes only the directories that it lists.
  - {packager: rpm, dst: /etc/ralock, type: dir}
  - {packager: rpm, dst: /usr/share/ralock, type: dir}
  - {packager: rpm, dst: /usr/share/doc/ralock, type: dir}
  - {packager: rpm, dst: /usr/share/licenses/ralock, type: dir}
scripts:
  postinstall: packaging/postinst
  preremove: packaging/prerm
  postremove: packaging/postrm
overrides:
  deb:
    depends: [passwd]
  rpm:
    depends: [/bin/sh, /usr/sbin/useradd, /usr/sbin/groupadd]
rpm:
  buildhost: localhost # and not the name of whoever built it
  group: System/Daemons
