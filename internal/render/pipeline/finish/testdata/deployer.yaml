- name: Argo CD gets waves
  config: {deployer: argocd}
  input: &objects [{kind: Environment, name: e, spec: {builder: {image: b}}}, {kind: Package, name: p, spec: {}}]
  want:
  - {annotations: {argocd.argoproj.io/sync-wave: "1"}, spec: {builder: {container: {env: [{value: "#"}]}}}}
  - {annotations: {argocd.argoproj.io/sync-options: "PruneLast=true,ServerSideApply=true"}}
- name: without a deployer, what is hand-written stays as it is
  input: *objects
  want: [{metadata: {annotations: null}, spec: {builder: {container: null}}}, {metadata: {annotations: null}}]
