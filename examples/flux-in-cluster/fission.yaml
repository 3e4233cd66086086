apiVersion: fission-krm.dev/v1alpha1
kind: FissionPackageGenerator
metadata:
  name: hello
  annotations:
    config.kubernetes.io/function: |
      exec:
        path: fission-krm
spec:
  namespace: default
  delivery: {store: {}} # for whatever outgrows the inline limit
  environments:
  - name: python
    image: ghcr.io/fission/python-env
    builder: ghcr.io/fission/python-builder
  functions:
  - name: hello
    environment: python
    source: {dir: src/hello}
    entrypoint: main.main
    env: {GREETING: Hello}
    triggers:
    - http: {path: /hello}
