apiVersion: v1
kind: ServiceAccount
metadata: {name: store, namespace: fission-krm}
---
# The store has each writer's token and rights reviewed.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: fission-krm-store}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:auth-delegator"}
subjects:
- {kind: ServiceAccount, name: store, namespace: fission-krm}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: store-writer, namespace: fission-krm}
automountServiceAccountToken: false
---
# Whose tokens may upload and pin.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: store-writer, namespace: fission-krm}
rules:
- {apiGroups: [fission-krm.dev], resources: [archives], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: store-writer, namespace: fission-krm}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: store-writer}
subjects:
- {kind: ServiceAccount, name: store-writer, namespace: fission-krm}
- {kind: ServiceAccount, name: fission-krm-controller, namespace: flux-system}
- {kind: ServiceAccount, name: argocd-repo-server, namespace: argocd}
---
# Bind this to those who run publish, apply, push, promote or status.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: store-as-writer, namespace: fission-krm}
rules:
- {apiGroups: [""], resources: [serviceaccounts/token], resourceNames: [store-writer], verbs: [create]}
- {apiGroups: [""], resources: [services], resourceNames: [store], verbs: [get]}
- {apiGroups: [""], resources: [pods], verbs: [list]}
- {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: store-collector, namespace: fission-krm}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: store-collector, namespace: fission-krm}
rules:
- {apiGroups: [fission-krm.dev], resources: [archives], verbs: [delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: store-collector, namespace: fission-krm}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: store-collector}
subjects:
- {kind: ServiceAccount, name: store-collector, namespace: fission-krm}
---
# Bind this to those who run gc --store.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: store-as-collector, namespace: fission-krm}
rules:
- {apiGroups: [""], resources: [serviceaccounts/token], resourceNames: [store-collector], verbs: [create]}
- {apiGroups: [""], resources: [services], resourceNames: [store], verbs: [get]}
- {apiGroups: [""], resources: [pods], verbs: [list]}
- {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: store-as-collector, namespace: fission-krm}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: store-as-collector}
subjects:
- {kind: ServiceAccount, name: fission-krm-gc, namespace: fission}
