# Installs the gc CronJob from the artifact that a release publishes, and keeps it up to date.
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata:
  name: fission-krm
  namespace: flux-system
spec:
  interval: 1h
  url: oci://ghcr.io/fission-krm/fission-krm/deploy
  ref:
    semver: "0.x"
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: fission-krm
  namespace: flux-system
spec:
  interval: 1h
  sourceRef:
    kind: OCIRepository
    name: fission-krm
  path: ./gc
  prune: true
