- name: all is renamed and rerouted, apart from what is shared or acts by itself
  config:
    environments: [{name: e, image: i}]
    functions: [{name: f, environment: e, secrets: [db], deployment: {files: {a: b}}, triggers: [{http: {path: /f}}, {cron: "@daily"}]}]
  want:
  - {kind: Package, name: f-pr, spec: {environment: {name: e}}}
  - {name: f-pr, spec: {environment: {name: e}, package: {packageref: {name: f-pr}}, secrets: [{name: db}]}}
  - {name: f-pr, annotations: {fission-krm.dev/preview: pr}, spec: {relativeurl: /pr/f, functionref: {name: f-pr}}}
- name: it takes no name and no route of the project
  config:
    defaults: {environment: e, deployment: {files: {a: b}}}
    functions: [{name: f, triggers: [{http: {path: /pr/x}}, {name: g, http: {path: /price}}, {name: g-pr, http: {prefix: /k}, spec: {keepPrefix: true}}]}]
  problems: [has the route /pr/x, would replace the project's own g-pr, has keepPrefix]
- name: files are not rewritten
  input: [{kind: Function, name: f, spec: {}}, {apiVersion: v1, kind: Secret, name: db}]
  problems: [would have to rewrite its file, is shared with the overlay]
