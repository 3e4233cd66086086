apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: search
namePrefix: prod-
resources:
- ../base
- weights.yaml
images:
- name: ghcr.io/fission/python-env
  newName: registry.example.com/python-env
  newTag: "1.4"
transformers:
- fission.yaml
- guard.yaml
