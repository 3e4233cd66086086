- name: a Package with a content hash is hashed, and a hand-written Function is not
  input: &objects
  - {kind: Package, name: p, annotations: {fission-krm.dev/content-hash: "v1:0"}, spec: {}}
  - {kind: Function, name: f, spec: {package: {packageref: {name: p}}}}
  - {kind: KubernetesWatchTrigger, name: w, spec: {functionref: {name: f}}}
  want: [{name: "p-#", labels: {fission-krm.dev/name: p}}, {name: f}, {name: w}]
- name: a watch trigger follows a hashed Function
  config: {naming: hashed}
  input: *objects
  want: [{name: "p-#"}, {name: "f-#", annotations: {fission-krm.dev/named-by: shop}}, {name: "w-#"}]
