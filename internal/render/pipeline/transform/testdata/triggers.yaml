- name: a prefix goes before paths, prefixes and Ingress paths, and other kinds skip it
  config: {overlay: o, overlays: {o: {triggers: {"*": {http: {pathPrefix: /dev/}}}}}}
  input:
  - {kind: HTTPTrigger, name: a, spec: {relativeurl: /a, ingressconfig: {path: /a}}}
  - {kind: HTTPTrigger, name: b, spec: {relativeurl: "", prefix: /b/, routeConfig: {path: /b}}}
  - {kind: TimeTrigger, name: a, spec: {cron: "@hourly"}}
  want:
  - spec: {relativeurl: /dev/a, ingressconfig: {path: /dev/a}}
  - spec: {relativeurl: "", prefix: /dev/b/, routeConfig: {path: /dev/b}}
  - spec: {cron: "@hourly"}
- name: prefixes replace each other, also that of an earlier run
  config: {overlay: o, overlays: {o: {triggers: {"*": {http: {pathPrefix: /x}}, a: {http: {pathPrefix: /y}}, b: {http: {pathPrefix: /}}}}}}
  input:
  - {kind: HTTPTrigger, name: a, spec: {relativeurl: /a}}
  - {kind: HTTPTrigger, name: b, spec: {relativeurl: /b}}
  - {kind: HTTPTrigger, name: c, annotations: {fission-krm.dev/path-prefix: /old}, spec: {relativeurl: /old/c}}
  want: [{spec: {relativeurl: /y/a}}, {spec: {relativeurl: /b}}, {spec: {relativeurl: /x/c}}]
- name: a new path keeps the prefix, and a host reaches the Ingress
  config: {overlay: o, overlays: {o: {triggers: {"*": {http: {pathPrefix: /x}}, a: {http: {prefix: /n, host: dev.example.com, methods: [PUT]}}}}}}
  input: [{kind: HTTPTrigger, name: a, spec: {relativeurl: /a, method: GET, ingressconfig: {host: example.com, path: /a}, routeConfig: {hostnames: [example.com]}}}]
  want:
  - spec:
      {relativeurl: "", prefix: /x/n, host: dev.example.com, method: null, methods: [PUT],
       ingressconfig: {host: dev.example.com, path: /x/n}, routeConfig: {hostnames: [dev.example.com]}}
- name: each field finds its kind among the triggers of one name
  config:
    overlay: o
    overlays: {o: {triggers: {a: {cron: "@daily", queue: {topic: t}, watch: {type: job}, labels: {k: v}, spec: {subpath: /s}}}}}
  input:
  - {kind: TimeTrigger, name: a, spec: {cron: "@hourly"}}
  - {kind: MessageQueueTrigger, name: a, spec: {messageQueueType: kafka, topic: old, metadata: {topic: old, consumerGroup: old}}}
  - {kind: KubernetesWatchTrigger, name: a, spec: {type: pod}}
  want:
  - {labels: {k: v}, spec: {cron: "@daily", subpath: /s}}
  - {labels: {k: v}, spec: {messageQueueType: kafka, topic: t, metadata: {topic: t, consumerGroup: old}, subpath: null}}
  - {labels: {k: v}, spec: {type: job}}
- name: what applies to nothing is reported
  config: {overlay: o, overlays: {o: {triggers: {"*": {queue: {topic: t}}, a: {cron: "@daily", spec: {subpth: x}}, ab: {enabled: true}}}}}
  input: [{kind: HTTPTrigger, name: a, spec: {relativeurl: /a}}]
  problems: ['"ab" matches no trigger', 'warning: spec.overlays.o.triggers.*.queue: has no effect', 'error: spec.overlays.o.triggers.a.cron: has no effect', subpth]
- name: keepPrefix shows the prefix to the function
  config: {overlay: o, overlays: {o: {triggers: {a: {http: {pathPrefix: /dev}}}}}}
  input: [{kind: HTTPTrigger, name: a, spec: {prefix: /a, keepPrefix: true}}]
  problems: [will see paths that start with /dev]
