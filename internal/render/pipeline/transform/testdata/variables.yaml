- name: Functions with equal variables share a copy, which has no builder
  config:
    environments: [{name: e, image: i, builder: b}]
    packages: [{name: p, environment: e, source: {dir: src}}]
    functions: [{name: f, package: p, env: {A: a}}, {name: g, package: p, env: {A: a}}, {name: h, package: p}]
  want:
  - {name: e}
  - {name: "e-#", spec: {builder: null, poolsize: 1, runtime: {container: {env: [{name: A, value: a}]}}}}
  - {name: p, spec: {environment: {name: e}}}
  - {spec: {environment: {name: "e-#"}}}
  - {spec: {environment: {name: "e-#"}}}
  - {spec: {environment: {name: e}}}
- name: a stable newdeploy Function rolls by a ConfigMap
  config:
    environments: [{name: e, image: i, env: {A: a}}]
    functions: [{name: f, environment: e, source: {dir: src}, executor: newdeploy, naming: stable}]
  want: [{kind: ConfigMap, name: "e-vars-#"}, {name: e}, {name: f}, {spec: {configmaps: [{name: "e-vars-#"}]}}]
- name: the Environment must be there to copy
  config: {functions: [{name: f, environment: elsewhere, source: {dir: src}, env: {A: a}}]}
  problems: [it cannot be copied]
