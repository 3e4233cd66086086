# fission-krm flux --name hello --url oci://ghcr.io/example/hello/manifests:main
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata:
  name: hello
  namespace: flux-system
spec:
  interval: "1m"
  url: oci://ghcr.io/example/hello/manifests
  ref:
    tag: main
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: hello-build
  namespace: flux-system
spec:
  sourceRef:
    kind: OCIRepository
    name: hello
  path: "./build"
  interval: "10m0s"
  retryInterval: "1m"
  timeout: "15m0s"
  prune: false
  wait: true
  healthCheckExprs:
  - apiVersion: fission.io/v1
    kind: Package
    failed: has(status.buildstatus) && status.buildstatus == 'failed'
    current: has(status.buildstatus) && status.buildstatus in ['succeeded', 'none']
  - apiVersion: fission.io/v1
    kind: Environment
    current: "true"
  - apiVersion: v1
    kind: PersistentVolumeClaim
    current: "true"
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: hello-serve
  namespace: flux-system
spec:
  sourceRef:
    kind: OCIRepository
    name: hello
  path: "./serve"
  interval: "10m0s"
  retryInterval: "1m"
  timeout: "15m0s"
  prune: true
  dependsOn:
  - name: hello-build
