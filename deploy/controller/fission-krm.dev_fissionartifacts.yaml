---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: fissionartifacts.fission-krm.dev
spec:
  group: fission-krm.dev
  names:
    categories:
    - fluxcd
    kind: FissionArtifact
    listKind: FissionArtifactList
    plural: fissionartifacts
    singular: fissionartifact
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    - jsonPath: .status.sourceRevision
      name: Source
      priority: 1
      type: string
    - jsonPath: .status.revision
      name: Revision
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: FissionArtifact renders a project in a Flux source, and publishes
          its stages as an ExternalArtifact of the same name.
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
            description: Spec says what to render.
            properties:
              assumePublished:
                description: |-
                  Goes on if the controller cannot tell whether an archive is at its URL or in its registry, as when only Fission
                  has the credentials or the route. One that is surely missing still stops the release.
                type: boolean
              images:
                additionalProperties:
                  description: Image is a reference to an image.
                  pattern: ^\S+$
                  type: string
                description: The image of each Environment or container function,
                  by its name.
                maxProperties: 200
                type: object
              overlay:
                description: The overlay to apply, in place of the config's spec.overlay.
                maxLength: 253
                minLength: 1
                type: string
              path:
                description: 'The project, from the top of the source: any path that
                  `fission-krm render` takes. The default is the top.'
                maxLength: 1024
                type: string
                x-kubernetes-validations:
                - message: must be inside the source
                  rule: '!self.matches(''(^|/)[.][.](/|$)'')'
              preview:
                description: 'Renders a preview of this name: a copy that runs beside
                  the overlay, with its routes under /NAME.'
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              sourceRef:
                description: The source that holds the project.
                properties:
                  kind:
                    enum:
                    - GitRepository
                    - OCIRepository
                    - Bucket
                    type: string
                  name:
                    minLength: 1
                    type: string
                  namespace:
                    description: The default is this object's. Another needs the controller's
                      --allow-cross-namespace-refs.
                    type: string
                required:
                - kind
                - name
                type: object
              suspend:
                description: Stops rendering. The artifact stays as it is.
                type: boolean
              targetNamespace:
                description: Moves every object to this namespace.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
            required:
            - sourceRef
            type: object
          status:
            default:
              observedGeneration: -1
            description: Status says what was last rendered.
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
              lastAttemptedSourceRevision:
                description: The revision of the source that was last tried, whether
                  or not it rendered.
                type: string
              lastHandledReconcileAt:
                description: |-
                  LastHandledReconcileAt holds the value of the most recent
                  reconcile request value, so a change of the annotation value
                  can be detected.
                type: string
              observedGeneration:
                format: int64
                type: integer
              revision:
                description: The revision of the ExternalArtifact, which is the digest
                  of the output.
                type: string
              sourceRevision:
                description: The newest revision of the source that gave this output.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
