- name: items stay in their order
  input: [{kind: Function, name: f, spec: {}}, {apiVersion: v1, kind: Secret, name: s}]
  want: [{name: f}, {name: s}]
- name: a Fission object needs a spec
  input: [{kind: Function, name: f}]
  problems: ["Function f: needs a spec"]
- name: an empty result is refused
  problems: [there is nothing to generate]
