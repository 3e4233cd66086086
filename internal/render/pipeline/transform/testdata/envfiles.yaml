- name: a file is read even if its key matches nothing
  config: {overlay: o, overlays: {o: {functions: {f: {envFile: a.env}}}}}
  files: {a.env: "?"}
  problems: ["a.env:1: expected NAME=value"]
