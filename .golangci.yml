version: "2"
linters:
  default: standard
  enable:
  - bodyclose
  - copyloopvar
  - errorlint
  - gochecknoinits
  - gocritic
  - intrange
  - lll
  - misspell
  - nilerr
  - noctx
  - nolintlint
  - revive
  - testifylint
  - thelper
  - unconvert
  - unparam
  - usestdlibvars
  - usetesting
  settings:
    lll:
      tab-width: 4
    misspell:
      ignore-rules: [cancelled, labelled]
    nolintlint:
      require-explanation: true
      require-specific: true
    testifylint:
      disable: [require-error] # a table reports all its failing rows
    thelper:
      test: {begin: false} # a table of subtests is no helper
      tb: {name: false, begin: false} # nor is a deployer's release, whose own lines a failure should show
  exclusions:
    presets: [std-error-handling]
    rules:
    - {linters: [lll], path: _test\.go, source: '[{}`]|": +["f]|": +[a-z]'} # a row of a table, or a line of YAML
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/fission-krm/fission-krm]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
