- name: another runtime is a copy, and the Package builds on the original
  files:
    items: |
      {object: {kind: Environment, metadata: {name: e}, spec: {runtime: {image: old}, builder: {image: b}}}},
      {object: {kind: Environment, metadata: {name: e@v1}, spec: {runtime: {image: new}, builder: {image: b}}}},
      {object: {kind: Package, metadata: {name: p}, spec: {environment: {name: e@v1}, source: {url: u}}}},
      {object: {kind: Function, metadata: {name: f}, spec: {environment: {name: e@v1}}}, naming: hashed}
  want: [{name: e}, {name: e-#, spec: {runtime: {image: new}, builder: null}}, {spec: {environment: {name: e}}}, {spec: {environment: {name: e-#}}}]
- name: another builder is in the build stage
  files:
    items: |
      {object: {kind: Environment, metadata: {name: e}, spec: {builder: {image: old}}}},
      {object: {kind: Environment, metadata: {name: e@v1}, spec: {builder: {image: new}}}},
      {object: {kind: Package, metadata: {name: p}, spec: {environment: {name: e@v1}, source: {url: u}}}}
  want: [{name: e}, {name: e-#, annotations: {fission-krm.dev/stage: build}, spec: {builder: {image: new}}}, {spec: {environment: {name: e-#}}}]
- name: an equal one is dropped
  files:
    items: |
      {object: {kind: Environment, metadata: {name: e}, spec: {runtime: {image: i}}}},
      {object: {kind: Environment, metadata: {name: e@v1}, spec: {runtime: {image: i}}}},
      {object: {kind: Function, metadata: {name: f}, spec: {environment: {name: e@v1}}}}
  want: [{name: e}, {spec: {environment: {name: e}}}]
- name: a stable newdeploy Function would freeze
  files:
    items: |
      {object: {kind: Environment, metadata: {name: e}, spec: {runtime: {image: old}}}},
      {object: {kind: Environment, metadata: {name: e@v1}, spec: {runtime: {image: new}}}},
      {object: {kind: Function, metadata: {name: f}, spec: {environment: {name: e@v1}, InvokeStrategy: {ExecutionStrategy: {ExecutorType: newdeploy}}}}}
  problems: [promote all the functions on it together]
