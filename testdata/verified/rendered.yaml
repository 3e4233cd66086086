apiVersion: fission.io/v1
kind: Environment
metadata:
  name: python
  namespace: default
  annotations:
    fission-krm.dev/generator: shop
    fission-krm.dev/name: python
    fission-krm.dev/ran-on: env:1@sha256:1111111111111111111111111111111111111111111111111111111111111111
spec:
  poolsize: 3
  runtime:
    image: env:1@sha256:1111111111111111111111111111111111111111111111111111111111111111
  terminationGracePeriod: 360
  version: 3
---
apiVersion: fission.io/v1
kind: Environment
metadata:
  name: python-ff312fb4d9
  namespace: default
  annotations:
    fission-krm.dev/generator: shop
    fission-krm.dev/name: python
    fission-krm.dev/hash: ff312fb4d9
    fission-krm.dev/ran-on: env:1@sha256:1111111111111111111111111111111111111111111111111111111111111111
spec:
  poolsize: 1
  runtime:
    image: env:1@sha256:1111111111111111111111111111111111111111111111111111111111111111
    container:
      name: ""
      env:
      - name: A
        value: x
  terminationGracePeriod: 360
  version: 3
---
apiVersion: fission.io/v1
kind: Package
metadata:
  name: a-4fbb232ec3
  namespace: default
  annotations:
    fission-krm.dev/generator: shop
    fission-krm.dev/name: a
    fission-krm.dev/build: sha256:0123456789abcdef
    fission-krm.dev/built-by: builder:1
    fission-krm.dev/built-from: v1:1ea0b9e9110c132c19c562d00a42e3477932c91f506ab9e88f3be2ac6770b6ed
    fission-krm.dev/built-with: build
    fission-krm.dev/content-hash: v1:31cc84f2a374c839638679a8987b8bfbd65a6a54003da2af05a1d647ffeaaace
    fission-krm.dev/hash: "4fbb232ec3"
  labels:
    fission-krm.dev/name: a
spec:
  deployment:
    literal: YSBidWlsZA==
    type: literal
  environment:
    name: python
    namespace: default
status:
  buildstatus: none
---
apiVersion: fission.io/v1
kind: Function
metadata:
  name: a-b558829379
  namespace: default
  annotations:
    fission-krm.dev/generator: shop
    fission-krm.dev/name: a
    fission-krm.dev/environment: python
    fission-krm.dev/variables: A
    fission-krm.dev/hash: b558829379
    fission-krm.dev/built-from: v1:1ea0b9e9110c132c19c562d00a42e3477932c91f506ab9e88f3be2ac6770b6ed
    fission-krm.dev/content-hash: v1:31cc84f2a374c839638679a8987b8bfbd65a6a54003da2af05a1d647ffeaaace
  labels:
    fission-krm.dev/name: a
spec:
  InvokeStrategy:
    ExecutionStrategy:
      ExecutorType: poolmgr
    StrategyType: execution
  environment:
    name: python-ff312fb4d9
    namespace: default
  package:
    packageref:
      name: a-4fbb232ec3
      namespace: default
---
apiVersion: fission.io/v1
kind: HTTPTrigger
metadata:
  name: a
  namespace: default
  annotations:
    fission-krm.dev/generator: shop
    fission-krm.dev/name: a
spec:
  functionref:
    name: a-b558829379
    type: name
  methods:
  - GET
  relativeurl: /a
