- name: generated names get it once, and references follow
  config:
    environments: [{name: e, image: i}]
    functions: [{name: dev, environment: e, deployment: {files: {a: b}}}]
  input:
  - {kind: TimeTrigger, name: mine, spec: {functionref: {name: dev}}}
  - {kind: TimeTrigger, name: t-dev, annotations: {fission-krm.dev/generator: shop, fission-krm.dev/name: t, fission-krm.dev/suffix: -dev}, spec: {}}
  want:
  - {name: mine, spec: {functionref: {name: dev-dev}}}
  - name: t-dev
  - name: e-dev
  - {kind: Package, name: dev-dev, spec: {environment: {name: e-dev}}}
  - {kind: Function, name: dev-dev, spec: {environment: {name: e-dev}, package: {packageref: {name: dev-dev}}}}
