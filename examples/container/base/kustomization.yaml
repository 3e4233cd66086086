apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
generators:
- fission.yaml
components:
- ../../../deploy/kustomize
