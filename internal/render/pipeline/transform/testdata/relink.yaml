- name: a logical name leads to the hashed one, and is noted
  input:
  - {kind: Function, name: f-0123456789, annotations: {fission-krm.dev/name: f, fission-krm.dev/hash: "0123456789"}, spec: {}}
  - {kind: HTTPTrigger, name: t, spec: {functionref: {functionweights: {f: 10, elsewhere: 90}}}}
  want:
  - {kind: Function}
  - annotations: {fission-krm.dev/original-names: Function/f-0123456789=f}
    spec: {functionref: {functionweights: {f-0123456789: 10, elsewhere: 90, f: null}}}
- name: a name does not cross namespaces
  input:
  - {kind: Function, name: f-0123456789, namespace: a, annotations: {fission-krm.dev/name: f}, spec: {}}
  - {kind: TimeTrigger, name: t, namespace: b, spec: {functionref: {name: f}}}
  want: [{kind: Function}, {spec: {functionref: {name: f}}}]
