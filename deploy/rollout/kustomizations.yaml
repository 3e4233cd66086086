# The controller asks a Kustomization to reconcile when one of its rollouts fails or recovers. RBAC cannot limit a patch
# to that annotation, and whoever may change a Kustomization has Flux's rights. So this does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: fission-krm-kustomizations}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [kustomize.toolkit.fluxcd.io], apiVersions: ["*"], resources: [kustomizations], operations: [CREATE, UPDATE]}
  matchConditions:
  - name: is-the-controller
    expression: request.userInfo.username == 'system:serviceaccount:fission-krm-system:fission-krm-rollouts'
  validations:
  - expression: >-
      request.operation == 'UPDATE' && object.spec == oldObject.spec &&
      object.metadata.?labels == oldObject.metadata.?labels &&
      object.metadata.?finalizers == oldObject.metadata.?finalizers &&
      object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
      [object, oldObject].all(o, o.metadata.?annotations.orValue({}).all(key, key == 'reconcile.fluxcd.io/requestedAt' ||
      object.metadata.?annotations[?key] == oldObject.metadata.?annotations[?key]))
    message: the controller may only ask a Kustomization to reconcile
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: fission-krm-kustomizations}
spec: {policyName: fission-krm-kustomizations, validationActions: [Deny]}
