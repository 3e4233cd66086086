apiVersion: fission-krm.dev/v1alpha1
kind: FissionPackageGenerator
metadata:
  name: shop
spec:
  namespace: shop
  defaults: {environment: python}
  delivery:
    url: {base: "https://cdn.example.com/fn/"}
    oci: {repository: registry.example.com/shop/fn, imagePullSecrets: [registry]}
  environments:
  - {name: python, image: python-env, builder: python-builder, env: {TZ: UTC}, labels: {team: shop}, spec: {poolsize: 2}}
  packages:
  - name: orders
    source: {dir: src/orders, exclude: [tests/], add: [{dir: src/shared, to: shared}]}
    buildcmd: ./build --fast
    rebuild: "1"
  functions:
  - name: orders
    package: orders
    entrypoint: main.main
    executor: newdeploy
    maxScale: 2
    env:
      DB_CONNECTION: postgres://dev
      DB_PASSWORD: {secretKeyRef: {name: db, key: password}}
    secrets: [db]
    configMaps: [settings]
    spec: {resources: {limits: {memory: 128Mi}}}
    triggers:
    - http: {path: /orders, methods: [get, POST]}
    - cron: "@hourly"
    - {name: orders-in, queue: {type: kafka, topic: orders}}
    - watch: {type: Job}
  - {name: steady, package: orders, executor: newdeploy, naming: stable}
  - {name: inline, deployment: {files: {main.py: "def main(): return 1\n"}}, delivery: {mode: url}}
  - {name: image, deployment: {dir: src/shared}, delivery: {mode: oci}}
  - {name: raw, deployment: {file: src/shared/tax.py}}
  - name: external
    deployment: {url: "https://cdn.example.com/x.zip", sha256: E3B0C44298FC1C149AFBF4C8996FB92427AE41E4649B934CA495991B7852B855}
  - name: external-image
    deployment: {oci: "registry.example.com/x@sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"}
  - {name: web, executor: container, image: "registry.example.com/web:2", port: 8080, triggers: [{http: {prefix: /web}}]}
  - each: functions/*.py
    deployment: {dir: functions, include: ["{file}"]}
    entrypoint: "{stem}.main"
    triggers: [{http: {path: "/{name}/{id}"}}]
  overlays:
    prod:
      namespace: shop-prod
      environments:
        python: {image: "python-env:1.4"}
      functions:
        "*": {minScale: 2, maxScale: 4}
        web: {env: {LOG_LEVEL: warn}}
        orders: {maxScale: 20, envFile: prod.vars, env: {DB_CONNECTION: "postgres://prod"}}
