- name: a Function goes back from its copy to the original Environment
  input:
  - {kind: Environment, name: e, spec: {}}
  - {kind: Environment, name: e-0123456789, annotations: {fission-krm.dev/name: e, fission-krm.dev/hash: "0123456789"}, spec: {}}
  - {kind: Function, name: f, annotations: {fission-krm.dev/environment: e}, spec: {environment: {name: e-0123456789}}}
  want: [{name: e}, {spec: {environment: {name: e}}}]
- name: a reference goes back to what its author wrote, unless they have changed it
  input:
  - kind: TimeTrigger
    name: a
    annotations: &noted {fission-krm.dev/original-names: Function/f-0123456789=f}
    spec: {functionref: {name: f-0123456789}}
  - {kind: TimeTrigger, name: b, annotations: *noted, spec: {functionref: {name: g}}}
  want: [{spec: {functionref: {name: f}}}, {spec: {functionref: {name: g}}}]
