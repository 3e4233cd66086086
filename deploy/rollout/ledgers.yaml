# The engine acts on a ledger with its own rights. So whoever writes one must have the rights for all that it names,
# which its key `kinds` lists; the engine takes one that reaches beyond that for damaged. Deleting one gives nothing.
# Kubernetes allows two questions to the authorizer in each expression.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: fission-krm-ledgers}
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchExpressions: [{key: fission-krm.dev/ledger, operator: Exists}]
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE]}
  matchConditions:
  - name: is-not-the-controller # which has them all, and writes often
    expression: request.userInfo.username != 'system:serviceaccount:fission-krm-system:fission-krm-rollouts'
  - name: changes-the-ledger
    expression: >-
      request.operation != 'UPDATE' || object.?data != oldObject.?data || object.metadata.?labels != oldObject.metadata.?labels
  variables:
  - {name: kinds, expression: "object.?data.kinds.orValue('')"}
  validations:
  - expression: >-
      ['create', 'patch'].all(verb,
      authorizer.group('fission.io').resource('functions').namespace(request.namespace).check(verb).allowed())
    message: you may not create and patch functions in this namespace, as the engine would for this ledger
    reason: Forbidden
  - expression: >-
      ['delete'].all(verb,
      authorizer.group('fission.io').resource('functions').namespace(request.namespace).check(verb).allowed())
    message: you may not delete functions in this namespace, as the engine would for this ledger
    reason: Forbidden
  - expression: >-
      !variables.kinds.contains('Environment') || ['create', 'patch'].all(verb,
      authorizer.group('fission.io').resource('environments').namespace(request.namespace).check(verb).allowed())
    message: you may not create and patch environments in this namespace, as the engine would for this ledger
    reason: Forbidden
  - expression: >-
      !variables.kinds.contains('Environment') || ['delete'].all(verb,
      authorizer.group('fission.io').resource('environments').namespace(request.namespace).check(verb).allowed())
    message: you may not delete environments in this namespace, as the engine would for this ledger
    reason: Forbidden
  - expression: >-
      !variables.kinds.contains('HTTPTrigger') || ['create', 'patch'].all(verb,
      authorizer.group('fission.io').resource('httptriggers').namespace(request.namespace).check(verb).allowed())
    message: you may not create and patch httptriggers in this namespace, as the engine would for this ledger
    reason: Forbidden
  - expression: >-
      !variables.kinds.contains('HTTPTrigger') || ['delete'].all(verb,
      authorizer.group('fission.io').resource('httptriggers').namespace(request.namespace).check(verb).allowed())
    message: you may not delete httptriggers in this namespace, as the engine would for this ledger
    reason: Forbidden
  - expression: >-
      !variables.kinds.contains('TimeTrigger') || ['create', 'patch'].all(verb,
      authorizer.group('fission.io').resource('timetriggers').namespace(request.namespace).check(verb).allowed())
    message: you may not create and patch timetriggers in this namespace, as the engine would for this ledger
    reason: Forbidden
  - expression: >-
      !variables.kinds.contains('TimeTrigger') || ['delete'].all(verb,
      authorizer.group('fission.io').resource('timetriggers').namespace(request.namespace).check(verb).allowed())
    message: you may not delete timetriggers in this namespace, as the engine would for this ledger
    reason: Forbidden
  - expression: >-
      !variables.kinds.contains('MessageQueueTrigger') || ['create', 'patch'].all(verb,
      authorizer.group('fission.io').resource('messagequeuetriggers').namespace(request.namespace).check(verb).allowed())
    message: you may not create and patch messagequeuetriggers in this namespace, as the engine would for this ledger
    reason: Forbidden
  - expression: >-
      !variables.kinds.contains('MessageQueueTrigger') || ['delete'].all(verb,
      authorizer.group('fission.io').resource('messagequeuetriggers').namespace(request.namespace).check(verb).allowed())
    message: you may not delete messagequeuetriggers in this namespace, as the engine would for this ledger
    reason: Forbidden
  - expression: >-
      !variables.kinds.contains('KubernetesWatchTrigger') || ['create', 'patch'].all(verb,
      authorizer.group('fission.io').resource('kuberneteswatchtriggers').namespace(request.namespace).check(verb).allowed())
    message: you may not create and patch kuberneteswatchtriggers in this namespace, as the engine would for this ledger
    reason: Forbidden
  - expression: >-
      !variables.kinds.contains('KubernetesWatchTrigger') || ['delete'].all(verb,
      authorizer.group('fission.io').resource('kuberneteswatchtriggers').namespace(request.namespace).check(verb).allowed())
    message: you may not delete kuberneteswatchtriggers in this namespace, as the engine would for this ledger
    reason: Forbidden
  - expression: >-
      ['delete'].all(verb,
      authorizer.group('fission.io').resource('packages').namespace(request.namespace).check(verb).allowed())
    message: you may not delete packages in this namespace, as the engine would for this ledger
    reason: Forbidden
  - expression: >-
      !variables.kinds.contains('Secret') || ['delete'].all(verb,
      authorizer.group('').resource('secrets').namespace(request.namespace).check(verb).allowed())
    message: you may not delete secrets in this namespace, as the engine would for this ledger
    reason: Forbidden
  - expression: >-
      !variables.kinds.contains('ConfigMap') || ['delete'].all(verb,
      authorizer.group('').resource('configmaps').namespace(request.namespace).check(verb).allowed())
    message: you may not delete configmaps in this namespace, as the engine would for this ledger
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: fission-krm-ledgers}
spec: {policyName: fission-krm-ledgers, validationActions: [Deny]}
