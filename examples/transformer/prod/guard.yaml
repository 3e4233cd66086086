# Without --enable-exec, kustomize skips a transformer without a word. This patch
# then fails the build. It is a file because inline transformers run before files.
apiVersion: builtin
kind: PatchTransformer
metadata:
  name: guard
patch: |
  apiVersion: fission-krm.dev/v1alpha1
  kind: FissionPackageMarker
  metadata:
    name: search-prod
