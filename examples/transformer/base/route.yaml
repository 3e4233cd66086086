# Written by hand, with the Functions' logical names.
apiVersion: fission.io/v1
kind: HTTPTrigger
metadata:
  name: search
spec:
  relativeurl: /search
  methods: [GET]
  functionref:
    type: name
    name: stable
