# Flux's NetworkPolicies admit only flux-system to these artifacts, since they are not on port 8080.
apiVersion: v1
kind: Service
metadata:
  name: fission-krm-controller
  namespace: flux-system
spec:
  selector: {app: fission-krm-controller}
  ports:
  - {name: http, port: 80, targetPort: artifacts}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: fission-krm-controller
  namespace: flux-system
spec:
  replicas: 1
  strategy: {type: Recreate} # only the leader is ready
  selector:
    matchLabels: {app: fission-krm-controller}
  template:
    metadata:
      labels: {app: fission-krm-controller}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080"}
    spec:
      serviceAccountName: fission-krm-controller
      terminationGracePeriodSeconds: 10
      containers:
      - name: manager
        image: fission-krm:dev
        command: [fission-krm-controller]
        args:
        - --enable-leader-election
        - --storage-path=/data
        - --storage-adv-addr=fission-krm-controller.flux-system.svc.cluster.local.
        - --events-addr=http://notification-controller.flux-system.svc.cluster.local./
        env:
        - name: RUNTIME_NAMESPACE
          valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
        ports:
        - {name: artifacts, containerPort: 9090}
        - {name: http-prom, containerPort: 8080}
        - {name: healthz, containerPort: 9440}
        readinessProbe:
          httpGet: {path: /, port: artifacts}
          periodSeconds: 2
        livenessProbe:
          httpGet: {path: /healthz, port: healthz}
        resources:
          requests: {cpu: 50m, memory: 256Mi}
          limits: {memory: 6Gi} # for four renders at once, each at its own limit
        securityContext:
          runAsNonRoot: true
          readOnlyRootFilesystem: true
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
          seccompProfile: {type: RuntimeDefault}
        volumeMounts:
        - {name: data, mountPath: /data}
        - {name: tmp, mountPath: /tmp}
        - {name: store-token, mountPath: /var/run/secrets/fission-krm, readOnly: true}
      volumes:
      - {name: data, emptyDir: {}}
      - {name: tmp, emptyDir: {}}
      - name: store-token
        projected:
          sources:
          - serviceAccountToken: {audience: store.fission-krm.svc, path: token}
