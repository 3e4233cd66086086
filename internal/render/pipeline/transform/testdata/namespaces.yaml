- name: the default is for new objects that name none, and for their references
  config: {packages: [{name: a, environment: e, source: {dir: a}}, {name: b, namespace: own, environment: e, source: {dir: b}}]}
  input: [{kind: TimeTrigger, name: t, spec: {}}]
  want: [{metadata: {namespace: null}}, {namespace: home, spec: {environment: {namespace: home}}}, {namespace: own}]
- name: an overlay moves all of Fission's objects, and no others
  config: {overlay: o, overlays: {o: {namespace: moved}}}
  input:
  - {kind: Package, name: p, namespace: old, spec: {environment: {name: e, namespace: old}}}
  - {apiVersion: v1, kind: Secret, name: s, namespace: old}
  want: [{namespace: moved, spec: {environment: {namespace: moved}}}, {namespace: old}]
- name: a name is declared once
  config: {environments: [{name: e, image: i}]}
  input: [{kind: Environment, name: e, namespace: home, spec: {}}]
  problems: [Environment e is already declared by an input object]
