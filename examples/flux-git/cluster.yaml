# fission-krm flux --name hello --source GitRepository/flux-system --path rendered
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: hello-serve
  namespace: flux-system
spec:
  sourceRef:
    kind: GitRepository
    name: flux-system
  path: "./rendered/rollout"
  interval: "10m0s"
  retryInterval: "1m"
  timeout: "15m0s"
  prune: true
  wait: true
  healthCheckExprs:
  - apiVersion: fission-krm.dev/v1alpha1
    kind: FissionRollout
    failed: has(status.phase) && status.phase == 'Failed'
    current: has(status.phase)
  - apiVersion: fission.io/v1
    kind: Package
    current: "true"
  - apiVersion: fission.io/v1
    kind: Environment
    current: "true"
  - apiVersion: v1
    kind: PersistentVolumeClaim
    current: "true"
