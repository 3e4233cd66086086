- name: a Package that nothing uses is skipped, even without its files
  config: {specs: {dir: specs}}
  files:
    specs/all.yaml: |
      {kind: Package, metadata: {name: old}, spec: {deployment: {url: "archive://gone"}}}
      ---
      {kind: Package, metadata: {name: p}, spec: {deployment: {url: "https://example.com/p.zip"}}}
      ---
      {kind: Function, metadata: {name: f}, spec: {package: {packageref: {name: p}}}}
  want: [{name: p, annotations: {fission-krm.dev/content-hash: "v1:#"}}, {name: f}]
  problems: [Package old is skipped]
- name: one that is used needs them
  config: {specs: {dir: specs}}
  files:
    specs/all.yaml: |
      {kind: Package, metadata: {name: p}, spec: {deployment: {url: "archive://gone"}}}
      ---
      {kind: Function, metadata: {name: f}, spec: {package: {packageref: {name: p}}}}
  problems: [no ArchiveUploadSpec has that name]
