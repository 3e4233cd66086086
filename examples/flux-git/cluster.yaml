# fission-krm flux --name hello --source GitRepository/flux-system --path rendered
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: hello-build
  namespace: flux-system
spec:
  sourceRef:
    kind: GitRepository
    name: flux-system
  path: "./rendered/build"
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
    kind: GitRepository
    name: flux-system
  path: "./rendered/serve"
  interval: "10m0s"
  retryInterval: "1m"
  timeout: "15m0s"
  prune: true
  dependsOn:
  - name: hello-build
