# The repository, and a webhook that has Flux fetch it at once. cluster.yaml renders and applies it.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: hello
  namespace: flux-system
spec:
  interval: 10m
  url: https://github.com/example/hello
  ref: {branch: main}
  ignore: |
    !/.git/index
    !/.git/modules/**/index
    !.gitignore
    !.gitattributes
    !.gitmodules
---
apiVersion: notification.toolkit.fluxcd.io/v1
kind: Receiver
metadata:
  name: hello
  namespace: flux-system
spec:
  type: github
  events: [ping, push]
  secretRef: {name: webhook-token}
  resources:
  - {kind: GitRepository, name: hello}
