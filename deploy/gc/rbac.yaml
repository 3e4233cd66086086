apiVersion: v1
kind: ServiceAccount
metadata:
  name: fission-krm-gc
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fission-krm-gc
rules:
- apiGroups: [fission.io]
  resources: [packages, environments]
  verbs: [list, delete]
- apiGroups: [fission.io]
  resources: [functions]
  verbs: [list]
# To see what the deployers still declare.
- apiGroups: [kustomize.toolkit.fluxcd.io]
  resources: [kustomizations]
  verbs: [list]
- apiGroups: [argoproj.io]
  resources: [applications]
  verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fission-krm-gc
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: fission-krm-gc
subjects:
- kind: ServiceAccount
  name: fission-krm-gc
