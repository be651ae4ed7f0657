# `make dist` builds these into dist/. Nothing is published.
version: 2
project_name: zksidecar

before:
  hooks:
    - scripts/notices bin/THIRD_PARTY_NOTICES

builds:
  - &build
    id: linux-amd64
    targets: [linux_amd64_v1]
    main: ./cmd/zksidecar
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    tags: [urfave_cli_no_docs] # leaves out a Markdown renderer that nothing calls
    ldflags: ["-s -w -X main.version={{ .Version }}"]
  # Each platform compiles everything anew, so `make dist CROSS=no` leaves these out.
  - <<: *build
    id: cross
    targets: [linux_arm64_v8.0, darwin_amd64_v1, darwin_arm64_v8.0]
    skip: '{{ eq (envOrDefault "CROSS" "") "no" }}'

snapshot:
  version_template: "{{ .Env.VERSION }}"

archives:
  - wrap_in_directory: true
    files:
      - README*
      - LICENSE*
      - docs
      - examples/systemd
      - examples/prometheus
      - {src: bin/THIRD_PARTY_NOTICES, strip_parent: true}
      - {src: cmd/zksidecar/completion/*, dst: completion, strip_parent: true}

nfpms:
  - formats: [deb]
    section: net
    maintainer: '{{ envOrDefault "DEB_MAINTAINER" "unspecified" }}'
    description: |-
      service registry sidecar for ZooKeeper
      Keeps a service registered in ZooKeeper while it is healthy, and lets any
      program reach its peers by name, through DNS or a local load balancer.
    scripts:
      postinstall: scripts/deb/postinst
      preremove: scripts/deb/prerm
      postremove: scripts/deb/postrm
    contents:
      - {src: examples/systemd/zksidecar.service, dst: /lib/systemd/system/zksidecar.service}
      - {src: examples/systemd/zksidecar.yaml, dst: /etc/zksidecar/zksidecar.yaml, type: config|noreplace, file_info: {mode: 0600}}
      - {src: scripts/deb/own-settings, dst: /usr/lib/zksidecar/own-settings, file_info: {mode: 0755}}
      - {src: cmd/zksidecar/completion/zksidecar.bash, dst: /usr/share/bash-completion/completions/zksidecar}
      - {src: cmd/zksidecar/completion/zksidecar.zsh, dst: /usr/share/zsh/vendor-completions/_zksidecar}
      - {src: cmd/zksidecar/completion/zksidecar.fish, dst: /usr/share/fish/vendor_completions.d/zksidecar.fish}
      - {src: bin/THIRD_PARTY_NOTICES, dst: /usr/share/doc/zksidecar/THIRD_PARTY_NOTICES}
      - {src: docs, dst: /usr/share/doc/zksidecar/docs, type: tree}
      - {src: examples/systemd, dst: /usr/share/doc/zksidecar/examples/systemd, type: tree}
      - {src: examples/prometheus, dst: /usr/share/doc/zksidecar/examples/prometheus, type: tree}

checksum:
  name_template: checksums.txt

changelog:
  disable: true
release:
  disable: true
