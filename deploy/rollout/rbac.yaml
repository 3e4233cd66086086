apiVersion: v1
kind: ServiceAccount
metadata: {name: fission-krm-rollouts, namespace: fission-krm-system}
---
# It reads no Secret. admission.yaml and ledgers.yaml keep it from doing for anyone what they may not do themselves.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: fission-krm-rollouts}
rules:
- {apiGroups: [fission-krm.dev], resources: [fissionrollouts], verbs: [get, list, watch, patch]} # only an annotation
- {apiGroups: [fission-krm.dev], resources: [fissionrollouts/status], verbs: [patch]}
- apiGroups: [fission.io]
  resources: [functions, environments, httptriggers, timetriggers, messagequeuetriggers, kuberneteswatchtriggers]
  verbs: [get, list, watch, create, patch, delete]
- {apiGroups: [fission.io], resources: [packages], verbs: [get, list, watch, delete]}
# To build one again. Up to Fission 1.24 the status is no subresource.
- {apiGroups: [fission.io], resources: [packages/status, packages], verbs: [patch]}
- apiGroups: [fission.io] # to see what else refers to a Function
  resources: [canaryconfigs, functionaliases, functionversions, workflows]
  verbs: [list, watch]
- {apiGroups: [""], resources: [pods], verbs: [list, watch, delete]}
- {apiGroups: [""], resources: [pods/log, services], verbs: [get]}
- {apiGroups: [apps], resources: [deployments], verbs: [list]}
# To start with as many pods as the last release, and to stop a connector that feeds a bad one.
- {apiGroups: [apps], resources: [deployments/scale], verbs: [patch]}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list]} # which may shut a connector out
- {apiGroups: [""], resources: [secrets], verbs: [delete]} # those of a release that is gone
- {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, patch, delete]} # the same, and ledgers
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
# To see what the deployers still declare, and at which commit. kustomizations.yaml limits the patch to one annotation.
- {apiGroups: [kustomize.toolkit.fluxcd.io], resources: [kustomizations], verbs: [get, list, patch]}
- {apiGroups: [source.toolkit.fluxcd.io], resources: [ocirepositories, externalartifacts], verbs: [get]}
- {apiGroups: [argoproj.io], resources: [applications], verbs: [list]}
# To tell a rollout that was removed from one that went with its CRD.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: [fissionrollouts.fission-krm.dev]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: fission-krm-rollouts}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fission-krm-rollouts}
subjects:
- {kind: ServiceAccount, name: fission-krm-rollouts, namespace: fission-krm-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: leader-election, namespace: fission-krm-system}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: leader-election, namespace: fission-krm-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: leader-election}
subjects:
- {kind: ServiceAccount, name: fission-krm-rollouts, namespace: fission-krm-system}
---
# Whoever may edit or view a namespace may do the same to its FissionRollouts.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fission-krm-rollouts-edit
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
rules:
- {apiGroups: [fission-krm.dev], resources: [fissionrollouts], verbs: [create, update, patch, delete, deletecollection]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fission-krm-rollouts-view
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
- {apiGroups: [fission-krm.dev], resources: [fissionrollouts], verbs: [get, list, watch]}
