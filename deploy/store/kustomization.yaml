# The store, which keeps large archives private inside the cluster. See docs/archives.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- store.yaml
- rbac.yaml
- network-policy.yaml
