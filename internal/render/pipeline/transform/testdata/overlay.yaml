- name: the most specific key wins
  config: {overlay: o, overlays: {o: {functions: {"*": {maxScale: 2}, "a*": {maxScale: 3}, ab: {maxScale: 4}}}}}
  input: [{kind: Function, name: ab, spec: {}}, {kind: Function, name: ac, spec: {}}, {kind: Function, name: b, spec: {}}]
  want: [{spec: {concurrency: 4}}, {spec: {concurrency: 3}}, {spec: {concurrency: 2}}]
- name: equally specific keys must agree
  config: {overlay: o, overlays: {o: {functions: {"a*": {maxScale: 2}, "*b": {maxScale: 3}}}}}
  input: [{kind: Function, name: ab, spec: {}}]
  problems: [disagree on maxScale]
- name: a key must match
  config: {overlay: o, overlays: {o: {environments: {pyhton: {image: j}}}}}
  input: [{kind: Environment, name: python, spec: {}}]
  problems: ['did you mean "python"?']
