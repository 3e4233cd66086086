# kustomize cannot rewrite the keys of functionweights. The transformer does.
apiVersion: fission.io/v1
kind: HTTPTrigger
metadata:
  name: search-next
spec:
  relativeurl: /search/next
  methods: [GET]
  functionref:
    type: function-weights
    name: ""
    functionweights: {stable: 90, canary: 10}
