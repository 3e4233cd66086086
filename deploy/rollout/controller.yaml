apiVersion: v1
kind: Namespace
metadata:
  name: fission-krm-system
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: fission-krm-rollouts
  namespace: fission-krm-system
spec:
  replicas: 1
  selector:
    matchLabels: {app: fission-krm-rollouts}
  template:
    metadata:
      labels: {app: fission-krm-rollouts}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080"}
    spec:
      serviceAccountName: fission-krm-rollouts
      terminationGracePeriodSeconds: 15
      containers:
      - name: manager
        image: fission-krm:dev
        command: [fission-krm-controller, rollouts]
        args:
        - --enable-leader-election
        - --leader-election-lease-duration=15s
        - --leader-election-renew-deadline=10s
        - --leader-election-retry-period=2s
        ports:
        - {name: http-prom, containerPort: 8080}
        - {name: healthz, containerPort: 9440}
        readinessProbe:
          httpGet: {path: /readyz, port: healthz}
          periodSeconds: 2
        livenessProbe:
          httpGet: {path: /healthz, port: healthz}
        env:
        - {name: GOMEMLIMIT, value: 800MiB} # raise it with the limit
        resources:
          requests: {cpu: 50m, memory: 128Mi}
          limits: {memory: 1Gi}
        securityContext:
          runAsNonRoot: true
          readOnlyRootFilesystem: true
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
          seccompProfile: {type: RuntimeDefault}
