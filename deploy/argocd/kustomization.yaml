# A component for the kustomization that installs Argo CD.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
- name: fission-krm-plugin
  files:
  - plugin.yaml
patches:
- path: repo-server.yaml
- path: health.yaml
