# A component that keeps the store's archives in a private bucket, with two replicas. It needs the Secret
# fission-krm/store-s3: see docs/archives.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- disruption-budget.yaml
patches:
- patch: |
    $patch: delete
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: store, namespace: fission-krm}
- patch: |
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: store, namespace: fission-krm}
    spec:
      replicas: 2
      strategy: {type: RollingUpdate}
      template:
        spec:
          containers:
          - name: store
            args: [store, --service=fission-krm/store, "--bucket=$(BUCKET)"]
            envFrom:
            - secretRef: {name: store-s3}
            lifecycle:
              preStop:
                sleep: {seconds: 5} # until the Service has stopped sending it requests
            volumeMounts:
            - {mountPath: /data, $patch: delete}
            - {name: uploads, mountPath: /tmp} # holds each archive on its way to the bucket
          volumes:
          - {name: data, $patch: delete}
          - {name: uploads, emptyDir: {}}
