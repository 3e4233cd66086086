---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: fissionrollouts.fission-krm.dev
spec:
  group: fission-krm.dev
  names:
    kind: FissionRollout
    listKind: FissionRolloutList
    plural: fissionrollouts
    singular: fissionrollout
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.serving
      name: Serving
      type: string
    - jsonPath: .status.weight
      name: Weight
      type: integer
    - jsonPath: .status.message
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: FissionRollout says what one function should be. The engine builds,
          checks and moves traffic until it is.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Spec is what is wanted.
            properties:
              environment:
                description: Environment is what the engine runs the Function on a
                  copy of. It is absent if another project deploys that.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              function:
                description: Function is the whole object, as it is rendered.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              group:
                description: Group holds the rollouts that pass their gates together.
                properties:
                  digest:
                    description: Digest covers them all, so that one can tell whether
                      the deployer has updated the others yet.
                    type: string
                  generators:
                    description: Generators names those that have made them, since
                      another project may have a group of the same name.
                    items:
                      type: string
                    type: array
                  members:
                    items:
                      type: string
                    type: array
                  name:
                    description: Name is as the config has it.
                    type: string
                  size:
                    description: Size counts them. Output that was rendered without
                      it has Members, which names them all.
                    type: integer
                required:
                - digest
                - name
                type: object
              keepsName:
                description: KeepsName means that something else calls the Function
                  by its hashed name, so it must have exactly that.
                type: boolean
              previous:
                description: Previous is the release that keeps the rest of the traffic,
                  while `promote --weight` has split it.
                properties:
                  environment:
                    description: Environment is what the engine runs the Function
                      on a copy of. It is absent if another project deploys that.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  function:
                    description: Function is the whole object, as it is rendered.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - function
                type: object
              retained:
                description: Retained holds the Secrets and ConfigMaps that no deployer
                  prunes. The engine removes each once nothing needs it.
                items:
                  description: Reference names an object in the rollout's namespace.
                  properties:
                    kind:
                      description: Kind is the kind of an object.
                      enum:
                      - Secret
                      - ConfigMap
                      type: string
                    name:
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                type: array
              settings:
                description: Settings say how a release is checked and judged.
                properties:
                  approval:
                    description: Approval stops a release that has passed its check,
                      until someone approves it.
                    type: boolean
                  canary:
                    description: Canary moves traffic in steps.
                    properties:
                      interval:
                        pattern: ^([0-9]{1,5}(\.[0-9]+)?(ns|µs|ms|s|m|h)){1,4}$
                        type: string
                      onLowTraffic:
                        enum:
                        - promote
                        - hold
                        type: string
                      steps:
                        description: Steps are percentages.
                        items:
                          type: integer
                        type: array
                    type: object
                  ignoreStatus:
                    description: IgnoreStatus has the statuses that count as good
                      answers.
                    items:
                      type: integer
                    type: array
                  maxErrorIncrease:
                    description: MaxErrorIncrease is a number of percentage points.
                    type: string
                  maxLatency:
                    description: MaxLatency bounds the 95th percentile.
                    pattern: ^([0-9]{1,5}(\.[0-9]+)?(ns|µs|ms|s|m|h)){1,4}$
                    type: string
                  minRequests:
                    description: MinRequests ends a deployer's wait, once so many
                      have gone well.
                    type: integer
                  observe:
                    description: Observe is how long a release is judged after it
                      has got the traffic. 0s turns that off.
                    pattern: ^([0-9]{1,5}(\.[0-9]+)?(ns|µs|ms|s|m|h)){1,4}$
                    type: string
                  router:
                    description: Router is namespace/Service. The controller accepts
                      only those that its flag names.
                    type: string
                  tokenSecretRef:
                    description: TokenSecretRef holds the token for a router that
                      wants one.
                    properties:
                      key:
                        type: string
                      name:
                        type: string
                      optional:
                        type: boolean
                    required:
                    - key
                    - name
                    type: object
                type: object
              triggers:
                description: Triggers are those of the function, whole.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
            required:
            - function
            type: object
          status:
            default:
              observedGeneration: -1
            description: Status is how far the engine has got. It is a view of the
              function's ledger, so it may be lost.
            properties:
              conditions:
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              dropped:
                description: Dropped names the routes that the release no longer has,
                  if they had requests, and says how many.
                type: string
              failure:
                description: Failure is why a release does not get the traffic.
                properties:
                  cause:
                    description: Cause is the last error in the log of a release that
                      was turned back.
                    type: string
                  isProvisional:
                    description: IsProvisional means that a verdict is still being
                      checked, or that the release is going to be tried again.
                    type: boolean
                  mayPass:
                    description: IsTransient means that the cause is outside the release,
                      so the engine tries again by itself.
                    type: boolean
                  message:
                    type: string
                  reason:
                    type: string
                required:
                - message
                - reason
                type: object
              lastHandledReconcileAt:
                description: LastHandledReconcileAt is the last request to try again
                  that the engine has seen.
                type: string
              lastHandledRequest:
                description: LastHandledRequest is the same for the last rollback
                  or approval.
                type: string
              message:
                description: Message says what the rollout waits for, or why it has
                  failed.
                type: string
              observedGeneration:
                format: int64
                type: integer
              phase:
                description: Phase is how far a rollout has got.
                enum:
                - Building
                - Loading
                - Checking
                - Waiting
                - Moving
                - Observing
                - Ready
                - Failed
                type: string
              retained:
                description: Retained holds the Secrets and ConfigMaps of this release
                  and of earlier ones, until they are removed.
                items:
                  description: Reference names an object in the rollout's namespace.
                  properties:
                    kind:
                      description: Kind is the kind of an object.
                      enum:
                      - Secret
                      - ConfigMap
                      type: string
                    name:
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                type: array
              serving:
                description: Serving is the Function that gets the traffic. During
                  a canary it is the older one.
                type: string
              since:
                format: date-time
                type: string
              stable:
                description: Stable is the Function that the traffic goes back to,
                  if a release fails.
                type: string
              target:
                description: Target is a digest of the release that the status is
                  about, and Since is when the engine first saw it.
                type: string
              weight:
                description: Weight is the percentage of requests that a canary gets.
                type: integer
            type: object
        required:
        - metadata
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
