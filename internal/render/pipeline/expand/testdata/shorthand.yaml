- name: an environment gets the defaults of Fission's CLI
  config: {environments: [{name: e, image: i, builder: b}]}
  want: [{kind: Environment, spec: {version: 3, poolsize: 3, runtime: {image: i}, builder: {image: b, command: build}}}]
- name: a function has a package and triggers of its own name
  config:
    functions:
    - {name: f, environment: e, deployment: {dir: src}, executor: newdeploy, triggers: [{http: {path: /f}}]}
  want:
  - {kind: Package, name: f, spec: {environment: {name: e}}}
  - {kind: Function, spec: {package: {packageref: {name: f}}, InvokeStrategy: {ExecutionStrategy: {MinScale: 1}}}}
  - {kind: HTTPTrigger, name: f, spec: {relativeurl: /f, methods: [GET], functionref: {name: f}}}
- name: each repeats an entry
  files: {fn/A_b.py: x, fn/c.py: y}
  config: {functions: [{each: fn/*.py, executor: container, image: "i/{name}"}]}
  want: [{name: a-b, spec: {podspec: {containers: [{image: i/a-b}]}}}, {name: c}]
- name: a shared package must exist
  config:
    packages: [{name: shared, environment: e, deployment: {dir: src}}]
    functions: [{name: f, package: shard}]
  problems: ['did you mean "shared"?']
