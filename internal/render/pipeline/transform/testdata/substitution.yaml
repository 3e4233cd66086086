- name: only a trigger with a placeholder gets its function's annotation
  config:
    functions:
    - name: f
      executor: container
      image: i
      annotations: &enabled {kustomize.toolkit.fluxcd.io/substitute: enabled}
      triggers: [{http: {path: /, host: "${HOST}"}}, {cron: "@daily"}]
  want: [{kind: Function}, {annotations: *enabled}, {annotations: {kustomize.toolkit.fluxcd.io/substitute: null}}]
