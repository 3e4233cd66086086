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
  resources: [packages, environments, functions, httptriggers] # of triggers, only those that a killed check has left
  verbs: [list, delete]
- apiGroups: [fission.io]
  resources: [timetriggers, messagequeuetriggers, kuberneteswatchtriggers, canaryconfigs]
  verbs: [list]
- apiGroups: [fission.io] # after Fission 1.27
  resources: [functionaliases, functionversions, workflows]
  verbs: [list]
# poolmgr can leave the pods of a deleted Function behind.
- apiGroups: [""]
  resources: [pods]
  verbs: [list, delete]
# To see which rollouts are under way, and what their ledgers need.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [list]
- apiGroups: [fission-krm.dev]
  resources: [fissionrollouts]
  verbs: [list]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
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
