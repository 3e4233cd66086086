- name: the image gets its digest, and the builder goes
  files: &built
    items: |
      {object: {kind: Environment, metadata: {name: e, annotations: {fission-krm.dev/ran-on: "i:1@sha256:a"}},
        spec: {runtime: {image: "i:1"}, builder: {image: b, command: build}}}},
      {object: {kind: Package, spec: {environment: {name: e}, deployment: {url: u}}, metadata: {name: p, annotations: {
        fission-krm.dev/build: x, fission-krm.dev/built-by: b, fission-krm.dev/built-with: build}}}},
      {object: {kind: Function, metadata: {name: f}, spec: {environment: {name: e}, package: {packageref: {name: p}}}}}
  want: [{spec: {runtime: {image: "i:1@sha256:a"}, builder: null}}, {name: p}, {name: f}]
- name: an overlay may name the same image, the digest, or the builder, which then stays
  files: *built
  config: {overlay: o, overlays: {o: {environments: {e: {image: "i:1@sha256:a", builder: b}}}}}
  want: [{spec: {runtime: {image: "i:1@sha256:a"}, builder: {image: b}}}, {name: p}, {name: f}]
- name: an overlay that would have built something else
  files: *built
  config: {overlay: o, overlays: {o: {environments: {e: {image: "i:10", builder: c, spec: {builder: {command: make}}}}}}}
  problems:
  - Environment e was verified on the image "i:1@sha256:a", and this overlay would run it on "i:10"
  - Package p was built by the builder "b", and this overlay would build it by the builder "c"
  - with the command "build", and this overlay would build it with the command "make"
- name: another digest of the same tag is another image
  files: *built
  config: {overlay: o, overlays: {o: {environments: {e: {image: "i:1@sha256:b"}}}}}
  problems: [would run it on "i:1@sha256:b"]
- name: a mirror may have the digest, and source keeps the builder
  files:
    items: |
      {object: {kind: Environment, metadata: {name: e, annotations: {fission-krm.dev/ran-on: "i@sha256:a"}},
        spec: {runtime: {image: i}, builder: {image: b, command: build}}}},
      {object: {kind: Package, metadata: {name: p, annotations: {fission-krm.dev/build: x}}, spec: {environment: {name: e}, deployment: {url: u}}}},
      {object: {kind: Package, metadata: {name: q}, spec: {environment: {name: e}, source: {url: u}}}}
  config: {overlay: o, overlays: {o: {environments: {e: {image: "mirror/i@sha256:a"}}}}}
  want: [{spec: {runtime: {image: "mirror/i@sha256:a"}, builder: {image: b}}}, {name: p}, {name: q}]
- name: a container
  files:
    items: |
      {object: {kind: Function, metadata: {name: f, annotations: {fission-krm.dev/ran-on: "i@sha256:a"}},
        spec: {InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}}, podspec: {containers: [{name: f, image: i}]}}}}
  want: [{spec: {podspec: {containers: [{image: "i@sha256:a"}]}}}]
