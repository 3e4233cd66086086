- name: one file is inline as it is, and needs no build
  files: {main.py: abc}
  config: {packages: [{name: p, environment: e, deployment: {file: main.py}}]}
  want: [{spec: {deployment: {type: literal, literal: YWJj}}, status: {buildstatus: none}}]
- name: a URL holds the checksum
  files: {src/main.py: abc}
  config:
    delivery: {mode: url, url: {base: "https://example.com"}}
    packages: [{name: p, environment: e, source: {dir: src}}]
  want: [{spec: {source: {url: "https://example.com/p-#.zip", checksum: {sum: "#"}}}, status: null}]
- name: source cannot be an image
  files: {src/main.py: abc}
  config:
    delivery: {mode: oci, oci: {repository: example.com/fn}}
    packages: [{name: p, environment: e, source: {dir: src}}]
  problems: [Fission builds source only from a zip]
