apiVersion: config.kubernetes.io/v1
kind: ResourceList
items:
- apiVersion: fission.io/v1
  kind: Function
  metadata:
    name: hello-b80ad23862
    namespace: default
    annotations:
      fission-krm.dev/generator: shop
      fission-krm.dev/name: hello
      fission-krm.dev/hash: b80ad23862
      fission-krm.dev/content-hash: v1:8d6002f4c35bfd2bcba73eaae6b280b28b96cf6acb79af6923bd24d26212c5fe
      internal.config.kubernetes.io/path: generated/shop/function_hello.yaml
      config.kubernetes.io/path: generated/shop/function_hello.yaml
      internal.config.kubernetes.io/index: "0"
      config.kubernetes.io/index: "0"
    labels:
      fission-krm.dev/name: hello
  spec:
    environment:
      name: python
      namespace: default
    package:
      packageref:
        name: hello-d70111929a
        namespace: default
    InvokeStrategy:
      StrategyType: execution
      ExecutionStrategy:
        ExecutorType: poolmgr
- apiVersion: fission.io/v1
  kind: Package
  metadata:
    name: hello-d70111929a
    namespace: default
    annotations:
      fission-krm.dev/generator: shop
      fission-krm.dev/name: hello
      fission-krm.dev/content-hash: v1:8d6002f4c35bfd2bcba73eaae6b280b28b96cf6acb79af6923bd24d26212c5fe
      fission-krm.dev/hash: d70111929a
      internal.config.kubernetes.io/path: generated/shop/package_hello.yaml
      config.kubernetes.io/path: generated/shop/package_hello.yaml
      internal.config.kubernetes.io/index: "0"
      config.kubernetes.io/index: "0"
    labels:
      fission-krm.dev/name: hello
  spec:
    environment:
      name: python
      namespace: default
    deployment:
      type: literal
      literal: UEsDBBQAAAgAAAAAIQBItVz7HwAAAB8AAAAHAAAAbWFpbi5weWRlZiBtYWluKCk6CiAgICByZXR1cm4gImhlbGxvIgpQSwECFAMUAAAIAAAAACEASLVc+x8AAAAfAAAABwAAAAAAAAAAAAAApIEAAAAAbWFpbi5weVBLBQYAAAAAAQABADUAAABEAAAAAAA=
  status:
    buildstatus: none
- # This comment survives, and the reference follows.
  apiVersion: fission.io/v1
  kind: TimeTrigger
  metadata:
    name: hello
    annotations:
      fission-krm.dev/original-names: Function/hello-b80ad23862=hello
  spec:
    cron: "@daily"
    functionref: {type: name, name: hello-b80ad23862}
functionConfig:
  apiVersion: fission-krm.dev/v1alpha1
  kind: FissionPackageGenerator
  metadata:
    name: shop
  spec:
    functions:
    - name: hello
      environment: python
      deployment:
        files:
          main.py: |
            def main():
                return "hello"
