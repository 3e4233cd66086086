- name: a transformer cannot add functions to its base
  config: {functions: [{name: g, executor: container, image: i}]}
  input: [{kind: Function, name: f, annotations: {fission-krm.dev/generator: base}, spec: {}}]
  problems: [a transformer cannot add to what its base has generated]
- name: its own function may have been deleted by a patch
  config: {functions: [{name: g, executor: container, image: i}]}
  input: [{kind: Function, name: f, annotations: {fission-krm.dev/generator: shop}, spec: {}}]
  problems: ["warning: spec.functions[0]: g is not among what was generated"]
- name: a lock needs a generator
  config: {overlay: prod, overlays: {prod: {lock: prod.yaml}}}
  problems: [cannot change Packages that a base has already generated]
