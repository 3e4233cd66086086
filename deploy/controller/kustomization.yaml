# The controller that renders FissionArtifacts for Flux, the one that runs rollouts, and the store. See docs/flux.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../rollout
- ../store
- fission-krm.dev_fissionartifacts.yaml
- rbac.yaml
- controller.yaml
patches:
- target: {kind: Deployment, name: fission-krm-rollouts}
  patch: |
    - op: add
      path: /spec/template/spec/containers/0/args/-
      value: --events-addr=http://notification-controller.flux-system.svc.cluster.local./
