apiVersion: v1
kind: ServiceAccount
metadata: {name: fission-krm-controller, namespace: flux-system}
---
# It reads no Secret, and writes nothing of Fission's. Flux applies what it renders, with Flux's rights.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: fission-krm-controller}
rules:
- {apiGroups: [fission-krm.dev], resources: [fissionartifacts], verbs: [get, list, watch]}
- {apiGroups: [fission-krm.dev], resources: [fissionartifacts/status], verbs: [patch]}
- apiGroups: [source.toolkit.fluxcd.io]
  resources: [gitrepositories, ocirepositories, buckets]
  verbs: [list, watch]
- {apiGroups: [source.toolkit.fluxcd.io], resources: [externalartifacts], verbs: [get, list, watch, create, patch]}
- {apiGroups: [source.toolkit.fluxcd.io], resources: [externalartifacts/status], verbs: [patch]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: fission-krm-controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fission-krm-controller}
subjects:
- {kind: ServiceAccount, name: fission-krm-controller, namespace: flux-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: fission-krm-leader-election, namespace: flux-system}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: fission-krm-leader-election, namespace: flux-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fission-krm-leader-election}
subjects:
- {kind: ServiceAccount, name: fission-krm-controller, namespace: flux-system}
---
# Whoever may edit or view a namespace may do the same to its FissionArtifacts.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fission-krm-edit
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
rules:
- {apiGroups: [fission-krm.dev], resources: [fissionartifacts], verbs: [create, update, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fission-krm-view
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
- {apiGroups: [fission-krm.dev], resources: [fissionartifacts], verbs: [get, list, watch]}
