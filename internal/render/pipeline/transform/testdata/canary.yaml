- name: a route is split, and a schedule is not
  files:
    items: |
      {object: {kind: Function, metadata: {name: f}, spec: {}}, naming: hashed},
      {object: {kind: Function, metadata: {name: f@canary}, spec: {package: {functionName: new}}}, naming: hashed, weight: 10},
      {object: {kind: HTTPTrigger, metadata: {name: f}, spec: {functionref: {name: f}}}},
      {object: {kind: TimeTrigger, metadata: {name: f}, spec: {functionref: {name: f}}}}
  want:
  - name: f-#
  - name: f-#
  - {annotations: {fission-krm.dev/canary: "#"}, spec: {functionref: {type: function-weights, name: ""}}}
  - spec: {functionref: {name: f-#, functionweights: null}}
- name: a canary that would run the same pods is not split
  files:
    items: |
      {object: {kind: Function, metadata: {name: f}, spec: {functionTimeout: 1}}, naming: hashed},
      {object: {kind: Function, metadata: {name: f@canary}, spec: {functionTimeout: 2}}, naming: hashed, weight: 10},
      {object: {kind: HTTPTrigger, metadata: {name: f}, spec: {functionref: {name: f}}}}
  want: [{spec: {functionTimeout: 1}}, {spec: {functionref: {type: name, name: f-#, functionweights: null}}}]
- name: it needs hashed names
  files:
    items: |
      {object: {kind: Function, metadata: {name: f}, spec: {}}},
      {object: {kind: Function, metadata: {name: f@canary}, spec: {}}, weight: 10}
  problems: [has a stable name]
- name: a weight of 100 is never emitted
  files: {items: "{object: {kind: Function, metadata: {name: f@canary}, spec: {}}, naming: hashed, weight: 100}"}
  problems: [a weight from 1 to 99]
