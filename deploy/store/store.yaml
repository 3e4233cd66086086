apiVersion: v1
kind: Namespace
metadata:
  name: fission-krm
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled # it holds the claim
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: store
  namespace: fission-krm
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled # a lock cannot publish its archives again
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: store
  namespace: fission-krm
spec:
  selector: {app: fission-krm-store}
  ports:
  - {name: read, port: 80, targetPort: read}
  - {name: write, port: 8081, targetPort: write}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: store
  namespace: fission-krm
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: fission-krm-store}
  template:
    metadata:
      labels: {app: fission-krm-store}
    spec:
      serviceAccountName: store
      securityContext:
        fsGroup: 65534
        fsGroupChangePolicy: OnRootMismatch
      containers:
      - name: store
        image: fission-krm:dev
        args: [store, --service=fission-krm/store, --dir=/data]
        ports:
        - {name: read, containerPort: 8080}
        - {name: write, containerPort: 8081}
        readinessProbe:
          httpGet: {path: /healthz, port: write}
          periodSeconds: 2
        livenessProbe:
          httpGet: {path: /healthz, port: write}
          failureThreshold: 6
        resources:
          requests: {cpu: 20m, memory: 64Mi}
          limits: {memory: 256Mi}
        securityContext:
          runAsNonRoot: true
          readOnlyRootFilesystem: true
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
          seccompProfile: {type: RuntimeDefault}
        volumeMounts:
        - {name: data, mountPath: /data}
      volumes:
      - name: data
        persistentVolumeClaim: {claimName: store}
