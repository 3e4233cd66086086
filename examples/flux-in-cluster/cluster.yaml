# fission-krm flux --in-cluster --source GitRepository/hello --path examples/flux-in-cluster
# Flux leaves files out of its artifacts. Add this to the GitRepository hello, after any lines of your own:
#
#   spec:
#     ignore: |
#       !/.git/index
#       !/.git/modules/**/index
#       !.gitignore
#       !.gitattributes
#       !.gitmodules
apiVersion: fission-krm.dev/v1alpha1
kind: FissionArtifact
metadata:
  name: hello
  namespace: flux-system
spec:
  sourceRef:
    kind: GitRepository
    name: hello
  path: "./examples/flux-in-cluster"
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: hello-serve
  namespace: flux-system
spec:
  sourceRef:
    kind: ExternalArtifact
    name: hello
  path: "./rollout"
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
