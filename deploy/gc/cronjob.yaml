apiVersion: batch/v1
kind: CronJob
metadata:
  name: fission-krm-gc
spec:
  schedule: "17 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      activeDeadlineSeconds: 1800
      backoffLimit: 2
      template:
        spec:
          serviceAccountName: fission-krm-gc
          restartPolicy: Never
          containers:
          - name: gc
            image: fission-krm:dev
            args: [gc, --all-namespaces, --keep=3, --min-age=1h, --yes]
            resources:
              requests: {cpu: 50m, memory: 128Mi}
              limits: {memory: 512Mi}
            securityContext:
              runAsNonRoot: true
              readOnlyRootFilesystem: true
              allowPrivilegeEscalation: false
              capabilities: {drop: [ALL]}
              seccompProfile: {type: RuntimeDefault}
