# This comment survives, and the reference follows.
apiVersion: fission.io/v1
kind: TimeTrigger
metadata:
  name: hello
spec:
  cron: "@daily"
  functionref: {type: name, name: hello}
---
# Earlier output, which goes.
apiVersion: fission.io/v1
kind: Package
metadata:
  name: removed-0123456789
  namespace: default
  annotations:
    fission-krm.dev/generator: shop
