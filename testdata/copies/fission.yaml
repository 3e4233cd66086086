# Each way in which a function comes to run on a copy of its Environment. The lock holds the Environment twice.
apiVersion: fission-krm.dev/v1alpha1
kind: FissionPackageGenerator
metadata:
  name: copies
spec:
  environments:
  - name: python
    image: python-env:2
    builder: python-builder
    labels: {team: shop}
    spec: {poolsize: 2, runtime: {podspec: {containers: [{name: python, workingDir: /app}]}}}
  functions:
  - {name: plain, environment: python, source: {files: {main.py: plain}}}
  - {name: deployed, environment: python, source: {files: {main.py: deployed}}, executor: newdeploy}
  - {name: variables, environment: python, source: {files: {main.py: variables}}, env: {A: b}}
  - {name: both, environment: python, source: {files: {main.py: both}}, env: {A: b}, executor: newdeploy}
  - {name: promoted, environment: python, source: {files: {main.py: promoted}}}
  - {name: promoted-variables, environment: python, source: {files: {main.py: too}}, env: {A: b}}
  overlays:
    dev: {}
    prod: {lock: prod.lock.yaml, nameSuffix: -prod}
