# A pod's fetcher tries only once, so a node drain must leave one replica to answer it.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: store, namespace: fission-krm}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: fission-krm-store}
