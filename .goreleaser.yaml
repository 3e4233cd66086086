version: 2
project_name: fission-krm
before:
  hooks: [make release-deploy]
builds:
- env: [CGO_ENABLED=0]
  goos: [linux, darwin, windows]
  goarch: [amd64, arm64]
  flags: [-trimpath]
  ldflags:
  - -s -w -X github.com/fission-krm/fission-krm/internal/cli.releaseVersion=v{{ .Version }}
  mod_timestamp: "{{ .CommitTimestamp }}"
archives:
- formats: [tar.gz]
  format_overrides:
  - {goos: windows, formats: [zip]}
  files: [LICENSE, README.md, CHANGELOG.md, docs, {src: bin/release/deploy, dst: deploy}]
checksum:
  name_template: checksums.txt
changelog:
  use: git
