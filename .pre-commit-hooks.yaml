- id: fission-krm-render
  name: fission-krm render
  description: Fails if the rendered manifests are stale. Pass `-o DIR` and any PATH as args.
  entry: fission-krm render --check
  language: golang
  pass_filenames: false
  always_run: true
