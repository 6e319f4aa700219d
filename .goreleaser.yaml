# Run this through `make dist`, which fills bin/extras and sets the variables.
version: 2
project_name: installer

snapshot:
  version_template: "{{ .Env.DIST_VERSION }}"

builds:
  - main: ./cmd/installer
    binary: bin/installer
    env: [CGO_ENABLED=0]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    ldflags: ["{{ .Env.DIST_LDFLAGS }}"]

# An archive is laid out as a prefix, so it works where it is unpacked, and also unpacked into /usr/local.
archives:
  - formats: [tar.gz]
    wrap_in_directory: true
    builds_info: &root {owner: root, group: root}
    files:
      - {src: bin/extras/lib, dst: lib, info: *root}
      - {src: bin/extras/share, dst: share, info: *root}

nfpms:
  - formats: [deb, rpm]
    file_name_template: "{{ .ProjectName }}_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    description: |-
      Highly available Kubernetes on hosts with only SSH
      Builds, grows, repairs, upgrades, backs up and restores kubeadm clusters.
    maintainer: The installer project
    license: Apache-2.0
    section: admin
    bindir: /usr
    contents:
      - {src: bin/extras/lib/installer, dst: /usr/lib/installer, type: tree}
      - {src: bin/extras/share/doc/installer, dst: /usr/share/doc/installer, type: tree}
      - {src: LICENSE, dst: /usr/share/doc/installer/copyright, packager: deb, file_info: {mode: 0644}}
      # These folders belong to other packages, so only their files are listed.
      - {src: bin/extras/share/man/man1/*, dst: /usr/share/man/man1/}
      - {src: bin/extras/share/bash-completion/completions/*, dst: /usr/share/bash-completion/completions/}
      - {src: bin/extras/share/fish/vendor_completions.d/*, dst: /usr/share/fish/vendor_completions.d/}
      - {src: bin/extras/share/zsh/site-functions/*, dst: /usr/share/zsh/site-functions/, packager: rpm}
      - {src: bin/extras/share/zsh/site-functions/*, dst: /usr/share/zsh/vendor-completions/, packager: deb}

checksum:
  name_template: checksums.txt

changelog:
  disable: true

release:
  disable: true
