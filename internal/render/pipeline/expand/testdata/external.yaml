- name: only its copy is emitted
  config:
    environments: [{name: python, external: true, image: i}]
    functions: [{name: f, environment: python, deployment: {files: {a: b}}, env: {A: b}}]
  want: [{kind: Environment, name: python-#, spec: {runtime: {image: i}}}, {kind: Package}, {spec: {environment: {name: python-#}}}]
- name: a file gives its fields, and the entry's go on top
  config:
    environments: [{name: python, external: true, file: platform.yaml, env: {B: c}, labels: {tier: null}}]
    functions: [{name: f, environment: python, deployment: {files: {a: b}}, env: {A: b}}]
  files:
    platform.yaml: |
      {apiVersion: fission.io/v1, kind: Environment, metadata: {name: node}, spec: {runtime: {image: wrong}}}
      ---
      apiVersion: fission.io/v1
      kind: Environment
      metadata:
        name: python
        labels: {team: platform, tier: a, kustomize.toolkit.fluxcd.io/name: platform}
        annotations: {kubectl.kubernetes.io/last-applied-configuration: "{}"}
      spec: {version: 2, runtime: {image: theirs}}
  want:
  - labels: {team: platform, tier: null, kustomize.toolkit.fluxcd.io/name: null}
    annotations: {kubectl.kubernetes.io/last-applied-configuration: null}
    spec: {version: 2, runtime: {image: theirs, container: {env: [{name: B}, {name: A}]}}}
  - kind: Package
  - kind: Function
- name: the file must have it
  config: {environments: [{name: python, external: true, file: platform.yaml}]}
  files: {platform.yaml: "{apiVersion: fission.io/v1, kind: Environment, metadata: {name: pyhton}, spec: {}}"}
  problems: ['has no manifest of an Environment "python"; did you mean "pyhton"?']
