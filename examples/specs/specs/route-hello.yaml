apiVersion: fission.io/v1
kind: HTTPTrigger
metadata:
  creationTimestamp: null
  name: hello
  namespace: default
spec:
  functionref:
    functionweights: null
    name: hello
    type: name
  host: ""
  method: ""
  methods:
  - GET
  relativeurl: /hello
