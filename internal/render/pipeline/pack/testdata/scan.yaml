- name: it fills nothing in
  files: {src/main.py: abc}
  config: &config {packages: [{name: p, environment: e, source: {dir: src}}]}
  want: [{name: p, spec: {source: null}}]
- name: it guards against secrets too
  files: {src/.env: A=b}
  config: *config
  problems: [looks like an env file]
