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
