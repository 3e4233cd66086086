apiVersion: fission-krm.dev/v1alpha1
kind: FissionPackageGenerator
metadata:
  name: shop
spec:
  delivery: {url: {base: "https://archives.example.com"}}
  defaults: {environment: python}
  environments:
  - {name: python, image: python-env, builder: python-builder, env: {TZ: UTC}}
  functions:
  - {name: orders, source: {dir: src/a}, env: {A: a}, triggers: [{http: {path: /orders}}, {watch: {type: pod}}]}
  - {name: report, deployment: {dir: src/b}, delivery: {mode: url}, executor: newdeploy, naming: stable}
  - {name: web, executor: container, image: web, triggers: [{cron: "@daily"}]}
  overlays:
    dev: {}
    prod: {namespace: prod, lock: prod.lock.yaml, functions: {orders: {maxScale: 5}}}
  rollout: {check: true, image: fission-krm}
