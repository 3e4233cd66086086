repos:
- repo: local # uses the fission-krm on PATH
  hooks:
  - id: fission-krm-render
    name: fission-krm render
    entry: fission-krm render --check
    args: [-o, rendered]
    language: system
    pass_filenames: false
    always_run: true
