# The controller that renders FissionArtifacts for Flux, and the store. See docs/flux.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../store
- fission-krm.dev_fissionartifacts.yaml
- rbac.yaml
- controller.yaml
