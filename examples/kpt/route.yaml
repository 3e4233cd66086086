apiVersion: fission.io/v1
kind: HTTPTrigger
metadata:
  name: hello
  namespace: hello-kpt
spec:
  relativeurl: /hello
  methods: [GET]
  functionref:
    type: name
    name: hello # each render points this at the hashed name
