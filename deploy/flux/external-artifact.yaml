# A patch for the kustomization that installs Flux. Without it, kustomize-controller refuses an ExternalArtifact.
# Its target is {kind: Deployment, name: kustomize-controller}.
- op: add
  path: /spec/template/spec/containers/0/args/-
  value: --feature-gates=ExternalArtifact=true
