# Apply this by hand. The plugin renders fission.yaml, and nothing else in this directory.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: hello
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/shop/functions.git
    targetRevision: main
    path: examples/argocd
    plugin:
      name: fission-krm
      parameters:
      - name: overlay
        string: prod
      - name: image
        map: {python: "registry.example.com/python-env:1.4"}
  destination:
    server: https://kubernetes.default.svc
    namespace: hello
  syncPolicy:
    automated: {prune: true}
    retry: {limit: 5, refresh: true} # or a fix waits until the broken commit has used up its tries
