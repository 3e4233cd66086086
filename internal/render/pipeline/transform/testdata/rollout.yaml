- name: a config's settings reach its Functions
  config: &project
    rollout: {observe: 30s, maxErrorIncrease: 0.5, router: other/router}
    packages: [{name: p, environment: e, source: {dir: src}}]
    functions: [{name: f, package: p, group: shop, rollout: {minRequests: 5}}]
  want:
  - {name: p}
  - annotations:
      fission-krm.dev/rollout-defaults: '{"observe":"30s","maxErrorIncrease":"0.5","router":"other/router"}'
      fission-krm.dev/rollout-settings: '{"minRequests":5}'
      fission-krm.dev/group: shop
- name: the settings of the last release change nothing
  config:
    rollout: {check: true, image: fission-krm, imagePullSecret: registry}
    packages: [{name: p, environment: e, source: {dir: src}}]
    functions: [{name: f, package: p}]
  want: [{name: p}, {annotations: {fission-krm.dev/rollout-defaults: null}}]
