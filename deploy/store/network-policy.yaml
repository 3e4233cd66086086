apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: store
  namespace: fission-krm
spec:
  podSelector:
    matchLabels: {app: fission-krm-store}
  policyTypes: [Ingress]
  ingress:
  # Reads have no credentials, so only Fission's function pods and builders may send them.
  - ports: [{port: read}]
    from:
    - namespaceSelector: {}
      podSelector:
        matchExpressions: [{key: executorType, operator: Exists}]
    - namespaceSelector: {}
      podSelector:
        matchLabels: {owner: buildermgr}
  # Each write has a token.
  - ports: [{port: write}]
