# A strategic merge patch that adds the plugin as a sidecar.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: argocd-repo-server
spec:
  template:
    spec:
      containers:
      - name: fission-krm
        image: fission-krm:dev
        command: [/var/run/argocd/argocd-cmp-server]
        securityContext:
          runAsNonRoot: true
          runAsUser: 999
          readOnlyRootFilesystem: true
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
          seccompProfile: {type: RuntimeDefault}
        volumeMounts:
        - {name: var-files, mountPath: /var/run/argocd}
        - {name: plugins, mountPath: /home/argocd/cmp-server/plugins}
        - {name: fission-krm-plugin, mountPath: /home/argocd/cmp-server/config/plugin.yaml, subPath: plugin.yaml}
        - {name: fission-krm-tmp, mountPath: /tmp} # its own, so that it cannot read the repo server's clones
        - {name: fission-krm-token, mountPath: /var/run/secrets/fission-krm, readOnly: true}
      volumes:
      - name: fission-krm-token # which only the store takes
        projected:
          sources:
          - serviceAccountToken: {audience: store.fission-krm.svc, path: token}
      - name: fission-krm-plugin
        configMap: {name: fission-krm-plugin}
      - name: fission-krm-tmp
        emptyDir: {}
