- name: every problem is reported
  input: [{kind: TimeTrigger, name: t, spec: {cron: never, functionref: {type: name, name: f}}}]
  problems: ["warning: TimeTrigger t: spec.functionref.name names Function", 'error: TimeTrigger t: "never" is not a schedule']
- name: a Package needs an Environment
  input: [{kind: Package, name: p, spec: {environment: {name: "", namespace: ""}, deployment: {literal: eA==}}}]
  problems: [names no Environment]
