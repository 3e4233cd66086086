- name: its items become this generator's objects
  config: &locked {overlay: prod, overlays: {prod: {lock: prod.yaml}}}
  files:
    prod.yaml: |
      {apiVersion: fission-krm.dev/v1alpha1, kind: FissionPackageLock, metadata: {name: l}, spec: {generator: shop, items: [
        {object: {apiVersion: fission.io/v1, kind: TimeTrigger, metadata: {name: t}, spec: {cron: "@daily"}}}]}}
  want: [{name: t, annotations: {fission-krm.dev/generator: shop}, spec: {cron: "@daily"}}]
- name: it must be this generator's
  config: *locked
  files:
    prod.yaml: "{apiVersion: fission-krm.dev/v1alpha1, kind: FissionPackageLock, metadata: {name: l}, spec: {generator: other, items: []}}"
  problems: [is the lock of the generator "other"]
- name: it must exist
  config: *locked
  problems: [promote --from OVERLAY --to prod]
