- name: a function takes its triggers and its Package along, but not one that is shared
  config:
    defaults: {environment: e}
    functions:
    - {name: a, deployment: {files: {a: b}}, triggers: [{cron: "@daily"}]}
    - {name: b, deployment: {files: {a: b}}}
    - {name: c, package: b, triggers: [{cron: "@daily"}, {name: extra, cron: "@hourly"}]}
    overlay: o
    overlays: {o: {functions: {"*": {enabled: false}, c: {enabled: true}}, triggers: {extra: {enabled: false}}}}
  want: [{kind: Package, name: b}, {kind: Function, name: c}, {kind: TimeTrigger, name: c}]
- name: a file is never dropped
  config: {environments: [{name: e, image: i}], overlay: o, overlays: {o: {functions: {a: {enabled: false}}}}}
  input: [{kind: Function, name: a, spec: {}}]
  problems: [would delete its file]
- name: a route is not lost with one of its two functions
  config:
    defaults: {environment: e, deployment: {files: {a: b}}}
    functions:
    - {name: a, triggers: [{http: {path: /a}, spec: {functionref: {type: function-weights, name: "", functionweights: {a: 50, b: 50}}}}]}
    - {name: b}
    overlay: o
    overlays: {o: {functions: {b: {enabled: false}}}}
  problems: [splits its requests between Function a and a function that is turned off]
- name: something must stay
  config: {functions: [{name: a, environment: e, deployment: {files: {a: b}}}], overlay: o, overlays: {o: {functions: {a: {enabled: false}}}}}
  problems: [turns everything off]
