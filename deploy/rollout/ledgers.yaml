# The engine acts on a ledger with its own rights. So whoever writes one must have those on Fission's kinds, and may
# delete what its key `kinds` lists; the engine takes one that reaches beyond that for damaged. Deleting one gives nothing.
# Kubernetes allows two questions to the authorizer in each expression.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: fission-krm-ledgers}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE]}
  matchConditions:
  - name: has-the-name-of-a-ledger # with or without its label, since it would be in the way of one
    expression: object.metadata.name.startsWith('fission-krm.function.') || object.metadata.name.startsWith('fission-krm.group.')
  - name: is-not-the-controller # which has them all, and writes often
    expression: request.userInfo.username != 'system:serviceaccount:fission-krm-system:fission-krm-rollouts'
  - name: changes-the-ledger
    expression: >-
      request.operation != 'UPDATE' || object.?data != oldObject.?data || object.?immutable != oldObject.?immutable ||
      object.metadata.?labels != oldObject.metadata.?labels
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
      ['create', 'patch'].all(verb,
      authorizer.group('fission.io').resource('environments').namespace(request.namespace).check(verb).allowed())
    message: you may not create and patch environments in this namespace, as the engine would for this ledger
    reason: Forbidden
  - expression: >-
      ['delete'].all(verb,
      authorizer.group('fission.io').resource('environments').namespace(request.namespace).check(verb).allowed())
    message: you may not delete environments in this namespace, as the engine would for this ledger
    reason: Forbidden
  - expression: >-
      ['create', 'patch'].all(verb,
      authorizer.group('fission.io').resource('httptriggers').namespace(request.namespace).check(verb).allowed())
    message: you may not create and patch httptriggers in this namespace, as the engine would for this ledger
    reason: Forbidden
  - expression: >-
      ['delete'].all(verb,
      authorizer.group('fission.io').resource('httptriggers').namespace(request.namespace).check(verb).allowed())
    message: you may not delete httptriggers in this namespace, as the engine would for this ledger
    reason: Forbidden
  - expression: >-
      ['create', 'patch'].all(verb,
      authorizer.group('fission.io').resource('timetriggers').namespace(request.namespace).check(verb).allowed())
    message: you may not create and patch timetriggers in this namespace, as the engine would for this ledger
    reason: Forbidden
  - expression: >-
      ['delete'].all(verb,
      authorizer.group('fission.io').resource('timetriggers').namespace(request.namespace).check(verb).allowed())
    message: you may not delete timetriggers in this namespace, as the engine would for this ledger
    reason: Forbidden
  - expression: >-
      ['create', 'patch'].all(verb,
      authorizer.group('fission.io').resource('messagequeuetriggers').namespace(request.namespace).check(verb).allowed())
    message: you may not create and patch messagequeuetriggers in this namespace, as the engine would for this ledger
    reason: Forbidden
  - expression: >-
      ['delete'].all(verb,
      authorizer.group('fission.io').resource('messagequeuetriggers').namespace(request.namespace).check(verb).allowed())
    message: you may not delete messagequeuetriggers in this namespace, as the engine would for this ledger
    reason: Forbidden
  - expression: >-
      ['create', 'patch'].all(verb,
      authorizer.group('fission.io').resource('kuberneteswatchtriggers').namespace(request.namespace).check(verb).allowed())
    message: you may not create and patch kuberneteswatchtriggers in this namespace, as the engine would for this ledger
    reason: Forbidden
  - expression: >-
      ['delete'].all(verb,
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
