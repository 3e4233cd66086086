# Installs the controller and the store from the artifact that a release publishes, and keeps them up to date.
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata:
  name: fission-krm-controller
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
  name: fission-krm-controller
  namespace: flux-system
spec:
  interval: 1h
  sourceRef:
    kind: OCIRepository
    name: fission-krm-controller
  path: ./controller
  prune: true
