# The controller that runs FissionRollouts. deploy/controller has it too. See docs/rollout.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- fission-krm.dev_fissionrollouts.yaml
- admission.yaml
- ledgers.yaml
- kustomizations.yaml
- rbac.yaml
- controller.yaml
