# The controller acts on a FissionRollout with its own rights. So whoever writes one must have the rights for all that
# it asks for. Kubernetes allows two questions to the authorizer in each expression.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: fission-krm-rollouts}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [fission-krm.dev], apiVersions: ["*"], resources: [fissionrollouts], operations: [CREATE, UPDATE, DELETE]}
  matchConditions:
  - name: changes-the-spec
    expression: request.operation != 'UPDATE' || object.spec != oldObject.spec
  variables:
  - {name: writes, expression: "request.operation != 'DELETE'"}
  - name: specs
    expression: "[object, oldObject].filter(o, o != null).map(o, o.spec)"
  - name: hasEnvironment
    expression: has(object.spec.environment) || has(object.spec.previous) && has(object.spec.previous.environment)
  validations:
  - expression: >-
      ['delete'].all(verb,
      authorizer.group('fission.io').resource('functions').namespace(request.namespace).check(verb).allowed())
    message: you may not delete functions in this namespace, as the controller would for this rollout
    reason: Forbidden
  - expression: >-
      !(variables.writes) || ['create', 'patch'].all(verb,
      authorizer.group('fission.io').resource('functions').namespace(request.namespace).check(verb).allowed())
    message: you may not create and patch functions in this namespace, as the controller would for this rollout
    reason: Forbidden
  - expression: >-
      !(variables.writes && variables.hasEnvironment) || ['create', 'patch'].all(verb,
      authorizer.group('fission.io').resource('environments').namespace(request.namespace).check(verb).allowed())
    message: you may not create and patch environments in this namespace, as the controller would for this rollout
    reason: Forbidden
  - expression: >-
      !(variables.specs.exists(s, has(s.environment))) || ['delete'].all(verb,
      authorizer.group('fission.io').resource('environments').namespace(request.namespace).check(verb).allowed())
    message: you may not delete environments in this namespace, as the controller would for this rollout
    reason: Forbidden
  - expression: >-
      ['delete'].all(verb,
      authorizer.group('fission.io').resource('packages').namespace(request.namespace).check(verb).allowed())
    message: you may not delete packages in this namespace, as the controller would for this rollout
    reason: Forbidden
  - expression: >-
      !(variables.writes && variables.specs.exists(s, has(s.triggers) && s.triggers.exists(t, t.kind == 'HTTPTrigger'))) || ['create', 'patch'].all(verb,
      authorizer.group('fission.io').resource('httptriggers').namespace(request.namespace).check(verb).allowed())
    message: you may not create and patch httptriggers in this namespace, as the controller would for this rollout
    reason: Forbidden
  - expression: >-
      !(variables.specs.exists(s, has(s.triggers) && s.triggers.exists(t, t.kind == 'HTTPTrigger'))) || ['delete'].all(verb,
      authorizer.group('fission.io').resource('httptriggers').namespace(request.namespace).check(verb).allowed())
    message: you may not delete httptriggers in this namespace, as the controller would for this rollout
    reason: Forbidden
  - expression: >-
      !(variables.writes && variables.specs.exists(s, has(s.triggers) && s.triggers.exists(t, t.kind == 'TimeTrigger'))) || ['create', 'patch'].all(verb,
      authorizer.group('fission.io').resource('timetriggers').namespace(request.namespace).check(verb).allowed())
    message: you may not create and patch timetriggers in this namespace, as the controller would for this rollout
    reason: Forbidden
  - expression: >-
      !(variables.specs.exists(s, has(s.triggers) && s.triggers.exists(t, t.kind == 'TimeTrigger'))) || ['delete'].all(verb,
      authorizer.group('fission.io').resource('timetriggers').namespace(request.namespace).check(verb).allowed())
    message: you may not delete timetriggers in this namespace, as the controller would for this rollout
    reason: Forbidden
  - expression: >-
      !(variables.writes && variables.specs.exists(s, has(s.triggers) && s.triggers.exists(t, t.kind == 'MessageQueueTrigger'))) || ['create', 'patch'].all(verb,
      authorizer.group('fission.io').resource('messagequeuetriggers').namespace(request.namespace).check(verb).allowed())
    message: you may not create and patch messagequeuetriggers in this namespace, as the controller would for this rollout
    reason: Forbidden
  - expression: >-
      !(variables.specs.exists(s, has(s.triggers) && s.triggers.exists(t, t.kind == 'MessageQueueTrigger'))) || ['delete'].all(verb,
      authorizer.group('fission.io').resource('messagequeuetriggers').namespace(request.namespace).check(verb).allowed())
    message: you may not delete messagequeuetriggers in this namespace, as the controller would for this rollout
    reason: Forbidden
  - expression: >-
      !(variables.writes && variables.specs.exists(s, has(s.triggers) && s.triggers.exists(t, t.kind == 'KubernetesWatchTrigger'))) || ['create', 'patch'].all(verb,
      authorizer.group('fission.io').resource('kuberneteswatchtriggers').namespace(request.namespace).check(verb).allowed())
    message: you may not create and patch kuberneteswatchtriggers in this namespace, as the controller would for this rollout
    reason: Forbidden
  - expression: >-
      !(variables.specs.exists(s, has(s.triggers) && s.triggers.exists(t, t.kind == 'KubernetesWatchTrigger'))) || ['delete'].all(verb,
      authorizer.group('fission.io').resource('kuberneteswatchtriggers').namespace(request.namespace).check(verb).allowed())
    message: you may not delete kuberneteswatchtriggers in this namespace, as the controller would for this rollout
    reason: Forbidden
  - expression: >-
      !(variables.writes && has(object.spec.retained) && object.spec.retained.exists(r, r.kind == 'Secret')) || ['delete'].all(verb,
      authorizer.group('').resource('secrets').namespace(request.namespace).check(verb).allowed())
    message: you may not delete secrets in this namespace, as the controller would for this rollout
    reason: Forbidden
  - expression: >-
      !(variables.writes && has(object.spec.retained) && object.spec.retained.exists(r, r.kind == 'ConfigMap')) || ['delete'].all(verb,
      authorizer.group('').resource('configmaps').namespace(request.namespace).check(verb).allowed())
    message: you may not delete configmaps in this namespace, as the controller would for this rollout
    reason: Forbidden
  - expression: >-
      !(variables.writes && has(object.spec.settings) && has(object.spec.settings.tokenSecretRef)) || ['get'].all(verb,
      authorizer.group('').resource('secrets').namespace(request.namespace).check(verb).allowed())
    message: you may not get secrets in this namespace, as the controller would for this rollout
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: fission-krm-rollouts}
spec: {policyName: fission-krm-rollouts, validationActions: [Deny]}
