- name: a hashed Function runs on a copy with the declared pool, and a stable one stays
  config:
    rollout: {check: true}
    environments: [{name: e, image: i, spec: {poolsize: 7}}]
    packages: [{name: p, environment: e, source: {dir: src}}]
    functions: [{name: f, package: p}, {name: g, package: p, naming: stable}]
  want:
  - {name: e}
  - {name: "e-#", spec: {poolsize: 7}}
  - {name: p}
  - {annotations: {fission-krm.dev/checked: "true"}, spec: {environment: {name: "e-#"}}}
  - {annotations: {fission-krm.dev/checked: null}, spec: {environment: {name: e}}}
- name: a transformer that says nothing keeps its base's choice
  input: &marked
  - {kind: Function, name: f, annotations: {fission-krm.dev/hash: "0", fission-krm.dev/checked: "true"}, spec: {}}
  want: [{annotations: {fission-krm.dev/checked: "true"}}]
- name: and one that says false undoes it
  config: {rollout: {check: false}}
  input: *marked
  want: [{annotations: {fission-krm.dev/checked: null}}]
