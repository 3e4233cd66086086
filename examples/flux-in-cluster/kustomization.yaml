apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
generators:
- fission.yaml
components:
- ../../deploy/kustomize
# Without --enable-exec, kustomize skips the generator and prints nothing. This
# patch changes nothing, but fails the build if the generator did not run.
patches:
- patch: |
    apiVersion: fission-krm.dev/v1alpha1
    kind: FissionPackageMarker
    metadata:
      name: hello
