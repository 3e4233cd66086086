include:
- src/hello/*
kind: ArchiveUploadSpec
name: src-hello-Xk3q

---
apiVersion: fission.io/v1
kind: Package
metadata:
  creationTimestamp: null
  name: hello
  namespace: default
spec:
  deployment:
    checksum: {}
  environment:
    name: python
    namespace: default
  source:
    checksum: {}
    type: url
    url: archive://src-hello-Xk3q
status:
  buildstatus: pending
  lastUpdateTimestamp: "2026-01-05T09:30:00Z"

---
apiVersion: fission.io/v1
kind: Function
metadata:
  creationTimestamp: null
  name: hello
  namespace: default
spec:
  InvokeStrategy:
    ExecutionStrategy:
      ExecutorType: poolmgr
      MaxScale: 0
      MinScale: 0
      SpecializationTimeout: 120
    StrategyType: execution
  environment:
    name: python
    namespace: default
  package:
    functionName: main.main
    packageref:
      name: hello
      namespace: default
  resources: {}
