package pipeline_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	yaml11 "sigs.k8s.io/yaml"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/pipeline"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

const (
	executors = python + `
  - {name: pool, deployment: {dir: src/a}}
  - {name: deploy, deployment: {dir: src/a}, executor: newdeploy}
  - {name: web, executor: container, image: web}`
	prod     = "\n  overlay: prod\n  overlays:\n    prod:"
	maxScale = "spec.InvokeStrategy.ExecutionStrategy.MaxScale"
	minScale = "spec.InvokeStrategy.ExecutionStrategy.MinScale"
)

func TestOverlayTakesEffectOnEveryExecutor(t *testing.T) {
	out := render(t, project(t, executors+prod+`
      functions:
        "*": {minScale: 2, maxScale: 7, envFile: prod.env, env: {B: env}}
        web: {image: "web:2"}`, files{"prod.env": "A=file\nB=file\n"}))
	for _, name := range []string{"pool", "deploy", "web"} {
		assert.Equal(t, "7", field(out.Get(t, fission.Function, name), maxScale))
		assert.Equal(t, map[string]string{"A": "file", "B": "env"}, out.Variables(t, name), name)
	}
	pool, deploy := out.Get(t, fission.Function, "pool"), out.Get(t, fission.Function, "deploy")
	assert.Equal(t, "7", field(pool, "spec.concurrency"), "poolmgr ignores MaxScale")
	assert.Empty(t, field(pool, minScale))
	assert.Empty(t, field(deploy, "spec.concurrency"))
	assert.Equal(t, "2", field(deploy, minScale))
	assert.Equal(t, "web:2", field(out.Get(t, fission.Function, "web"), "spec.podspec.containers.image"))
	for fn, poolSize := range map[fission.Object]string{pool: "1", deploy: "0"} {
		env := out.Get(t, fission.Environment, field(fn, "spec.environment.name"))
		assert.Equal(t, poolSize, field(env, "spec.poolsize"))
		assert.Nil(t, node.Get(env.Spec(), "builder"))
		assert.Equal(t, "python", field(out.Get(t, fission.Package, fn.LogicalName()), "spec.environment.name"),
			"it builds on the original")
	}
}

func TestFunctionsDoNotSeeEachOthersVariables(t *testing.T) {
	out := render(t, project(t, `
  defaults: {environment: python, deployment: {dir: src/a}}
  environments: [{name: python, image: i, env: {TZ: UTC}}]
  functions:
  - {name: a, env: {LOG_LEVEL: debug}}
  - {name: b, env: {LOG_LEVEL: warn, TZ: null}}
  - {name: same-as-a, env: {LOG_LEVEL: debug}}
  - {name: plain, env: {ABSENT: null}}`))
	assert.Equal(t, map[string]string{"LOG_LEVEL": "debug", "TZ": "UTC"}, out.Variables(t, "a"))
	assert.Equal(t, map[string]string{"LOG_LEVEL": "warn"}, out.Variables(t, "b"))
	assert.Equal(t, map[string]string{"TZ": "UTC"}, out.Variables(t, "plain"))
	assert.Len(t, out.OfKind(fission.Environment), 3, "equal copies are one object")
}

func TestOrderOfPrecedence(t *testing.T) {
	dir := project(t, `
  defaults: {environment: python, executor: newdeploy, maxScale: 1, env: {A: default, B: default, C: default, D: default, E: default, F: default}}
  environments: [{name: python, image: declared}]
  functions:
  - {name: orders, deployment: {dir: src/a}, maxScale: 2, envFile: own.env, spec: {InvokeStrategy: {ExecutionStrategy: {MaxScale: 3}}}}
  overlays:
    prod:
      environments: {python: {image: overlay}}
      functions:
        orders: {maxScale: 4, env: {E: exact, F: null}}
        "ord*": {env: {D: longer, E: longer}}
        "*": {maxScale: 9, env: {C: star, D: star, E: star}}`, files{"own.env": "B=own\n"})
	assert.Equal(t, "3", field(render(t, dir).Get(t, fission.Function, "orders"), maxScale))
	out := render(t, dir, pipeline.Options{Overlay: "prod", Images: map[string]string{"python": "flag"}})
	assert.Equal(t, "4", field(out.Get(t, fission.Function, "orders"), maxScale))
	assert.Equal(t, map[string]string{"A": "default", "B": "own", "C": "star", "D": "longer", "E": "exact"},
		out.Variables(t, "orders"))
	for _, env := range out.OfKind(fission.Environment) {
		assert.Equal(t, "flag", field(env, "spec.runtime.image"))
	}
}

func TestNamespacePrecedence(t *testing.T) {
	functions := "\n  functions: [{name: own, namespace: own, executor: container, image: i}, {name: other, " +
		"executor: container, image: i}]"
	for _, tc := range []struct {
		spec       string
		opts       pipeline.Options
		own, other string
	}{
		{"", pipeline.Options{}, "own", "default"},
		{"", pipeline.Options{HostNamespace: "host"}, "own", "host"},
		{"\n  namespace: spec", pipeline.Options{HostNamespace: "host"}, "own", "spec"},
		{"\n  namespace: spec" + prod + " {namespace: overlay}", pipeline.Options{}, "overlay", "overlay"},
		{prod + " {namespace: overlay}", pipeline.Options{Namespace: "flag"}, "flag", "flag"},
	} {
		out := render(t, project(t, functions+tc.spec), tc.opts)
		assert.Equal(t, tc.own, out.Get(t, fission.Function, "own").Namespace())
		assert.Equal(t, tc.other, field(out.Get(t, fission.Function, "other"), "spec.environment.namespace"))
	}
}

// The output is read as Kubernetes reads it: as YAML 1.1.
func TestValuesArriveAsTyped(t *testing.T) {
	for _, value := range []string{"${HOME}", "a\nb\n", "\n  a", "---", "a\n---\nb", "a: b", "a #b", "on", "No", "~",
		"1_000", "0o17", "1:30", "1e3", "<<", "=", "", " a ", "\t", "é🙂", "\u2028", "'\"", "*a", strings.Repeat("QUJD",
			400)} {
		quoted, err := json.Marshal(value)
		require.NoError(t, err)
		out := render(t, project(t, "\n  environments: [{name: e, image: i, env: {V: "+string(quoted)+"}}]"))
		var env struct {
			Spec struct {
				Runtime struct {
					Container struct{ Env []struct{ Value string } }
				}
			}
		}
		asJSON, err := yaml11.YAMLToJSON([]byte(out.yaml))
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(asJSON, &env), value)
		assert.Equal(t, value, env.Spec.Runtime.Container.Env[0].Value)
	}
}

func TestVariablesReplaceWhereverTheEnvironmentKeepsThem(t *testing.T) {
	out := render(t, project(t, `
  environments:
  - name: python
    image: old
    env: {OWN: kept}
    spec: {runtime: {container: {env: [{name: LIST, value: kept}]}, podspec: {containers: [{name: python, image: old, env: [{name: A, value: old}, {name: B, value: old}]}]}}}
  functions: [{name: f, environment: python, deployment: {dir: src/a}, env: {B: function}}]`+prod+`
      environments: {python: {image: new, env: {A: overlay}}}`))
	assert.Equal(t, map[string]string{"A": "overlay", "B": "function", "OWN": "kept", "LIST": "kept"},
		out.Variables(t, "f"))
	for _, env := range out.OfKind(fission.Environment) {
		assert.Equal(t, env.Name(), field(env, "spec.runtime.podspec.containers.name"),
			"or Fission adds a second container")
		assert.Equal(t, "new", field(env, "spec.runtime.podspec.containers.image"))
	}
}

func TestStableNewdeployRollsWithItsEnvironmentsVariables(t *testing.T) {
	spec := func(zone string) string {
		return "\n  naming: stable\n  environments: [{name: e, image: i, env: {TZ: " + zone +
			"}}]\n  functions: [{name: f, environment: e, deployment: {dir: src/a}, executor: newdeploy}]"
	}
	before, after := render(t, project(t, spec("UTC"))), render(t, project(t, spec("CET")))
	assert.Equal(t, []string{"+ConfigMap e-vars", "~Environment e", "~Function f"}, changes(before, after))
	assert.Equal(t, after.Get(t, fission.ConfigMap, "e-vars").Name(),
		field(after.Get(t, fission.Function, "f"), "spec.configmaps.name"))
}

func TestContainerSpecAddsToItsContainer(t *testing.T) {
	out := render(t, project(t, "\n  functions: [{name: web, executor: container, image: web, env: {A: b}, "+
		"spec: {podspec: {containers: [{args: [serve]}]}}}]"))
	web := out.Get(t, fission.Function, "web")
	assert.Equal(t, "serve", field(web, "spec.podspec.containers.args"))
	assert.Equal(t, web.Name(), field(web, "spec.podspec.containers.name"))
	assert.Equal(t, map[string]string{"A": "b"}, out.Variables(t, "web"))
}

func TestRefusals(t *testing.T) {
	fn := func(fields string) string {
		return python + "\n  - {name: f, deployment: {dir: src/a}, " + fields + "}"
	}
	for spec, want := range map[string]string{
		"\n  environments: [{name: e, image: i}]\n  functions: [{name: f, environment: e, source: {dir: src/a}}]": "fission.yaml:9: spec.functions[0]: Package f: is source, but Environment e has no builder",
		"\n  environments: [{name: e, image: i, version: 1}]\n  functions: [{name: f, environment: e, " +
			"deployment: {dir: src/a}}]": "loads one plain file",
		fn("executor: newdeploy, minScale: 3") + prod +
			" {functions: {f: {maxScale: 2}}}": "maxScale 2 is below minScale 3",
		executors + prod +
			" {functions: {deploy: {minScale: 2}}}": "spec.overlays.prod.functions.deploy.minScale: Function deploy: " +
			"maxScale 1 is below minScale 2; raise maxScale too",
		fn("spec: {resources: {limits: {memory: 128MB}}}"): `spec.resources.limits.memory: "128MB" is not a quantity`,
		fn("triggers: [{http: {path: '/a/{id'}}]"):         "has a brace without its partner",
		"\n  delivery: {url: {upload: 's3:/bucket'}}" +
			fn(""): "upload: must be a URL that starts with s3://",
		"\n  environments: [{name: e, image: i, env: {A: a}, spec: {runtime: {podspec: {containers: [{name: e, " +
			"env: [{name: A, value: b}]}]}}}}]": "the variable A is set twice",
		python + "\n  - {name: f, deployment: {file: src/a/main.py, include: [nothing]}}": `include "nothing" matches no file`,
		python + "\n  - {name: f, deployment: {dir: src/a, exclude: ['*']}}": "src/a: the archive has " +
			"no files",
		fn("maxScale: 0"): "maxScale: must be at least 1",
		executors + prod + " {functions: {pool: {minScale: 1}}}": "runs under poolmgr, " +
			"where minScale has no effect",
		executors + prod +
			" {functions: {pool: {image: i}}}": "is not a container function",
		executors + prod +
			" {functions: {deplyo: {}}}": `spec.overlays.prod.functions.deplyo: "deplyo" matches no function that is declared here or is in the input; did you mean "deploy"?`,
		executors + prod + " {environments: {'node*': {}}}": "matches no environment",
		executors + prod +
			" {functions: {'p*': {maxScale: 1}, '*l': {maxScale: 2}}}": `"*l" and "p*" match Function pool equally closely, and disagree on maxScale`,
		executors + prod + " {functions: {'p*': {env: {A: a}}, '*l': {env: {A: b, B: b}}}}": "disagree on env.A;",
		fn("environment: elsewhere, env: {A: b}"):                                           `Environment "elsewhere" is not among these objects`,
		fn("executor: newdeploy, naming: stable, env: {A: b}"): "set `naming: hashed`, " +
			"or put `env` on Environment \"python\"",
		fn("envFile: none.env"):                           "spec.functions[0].envFile: none.env does not exist",
		fn("spec: {functionTimout: 5}"):                   `spec.functions[0].spec.functionTimout: Fission 1.27 has no field "functionTimout" here; did you mean "functionTimeout"?`,
		fn("spec: {functionTimeout: soon}"):               "must be a whole number",
		fn("spec: {package: {packageref: {name: gone}}}"): `names Package "gone", which is not among these objects`,
		fn("spec: {secrets: [{name: s, namespace: other}]}"): "refuses a reference to " +
			"another namespace",
		fn("labels: {a: 'b c'}"):                           "label a: ",
		fn("annotations: {fission-krm.dev/generator: x}"):  "is set by fission-krm",
		fn("triggers: [{cron: every day}]"):                `"every day" is not a schedule`,
		fn("triggers: [{cron: TZ=a TZ=b}]"):                "is not a schedule",
		fn("triggers: [{queue: {type: kafak, topic: t}}]"): `did you mean "kafka"?`,
		fn("triggers: [{http: {path: orders}}]"):           "must start with a slash",
		fn("triggers: [{http: {path: /readyz}}]"):          "keeps the route",
		fn("triggers: [{http: {path: '/a/{id}', methods: [GET, PUT]}}, {name: g, http: {path: '/a/{key}', " +
			"methods: [PUT]}}]"): "PUT /a/{key} is also the route of HTTPTrigger f",
		"\n  fissionVersion: '1.25'" +
			fn("spec: {streaming: {protocol: sse}}"): "spec.streaming needs Fission 1.26, and fissionVersion is 1.25",
		python + "\n  - {name: f, package: order}\n  packages: [{name: orders, deployment: {dir: src/a}}]": `unknown package "order"; did you mean "orders"?`,
		fn("") + "\n  - {name: f, deployment: {dir: src/b}}":                                               "Function f is already declared by fission.yaml:12: spec.functions[0]",
		"\n  environments: [{name: e, image: i, spec: {runtime: {podspec: {serviceAccountName: sa, " +
			"containers: []}}}}]": "refuse spec.runtime.podspec.serviceAccountName",
		"\n  environments: [{name: e, image: i, spec: {builder: {container: {securityContext: {privileged: true}}}}}]": "refuse spec.builder.container.securityContext.privileged",
		fn("triggers: [{queue: {type: kafka, topic: t}, spec: {podspec: {containers: [{name: c, image: i}]}}}]"):       "refuse spec.podspec.containers.image",
		" {}": "there is nothing to generate",
	} {
		assert.ErrorContains(t, failure(t, project(t, spec)), want, spec)
	}
}

func TestErrorsOfAllStepsComeTogether(t *testing.T) {
	err := failure(t, project(t, python+`
  - {name: a, deployment: {dir: gone}, triggers: [{cron: never}]}
  - {name: b, deployment: {dir: src/b}, executor: newdeploy, minScale: 2, maxScale: 1, triggers: [{cron: "@daily"}]}`+prod+" {functions: {c: {}}}"))
	require.Error(t, err)
	assert.Equal(t, 4, strings.Count(err.Error(), "error: "), err)
}

func TestWarnings(t *testing.T) {
	fn := func(fields string) string { return python + "\n  - {name: f, source: {dir: src/a}, " + fields + "}" }
	for spec, want := range map[string]string{
		fn("environment: pyhton"): `Environment "pyhton" is not declared here, so it must exist in the cluster; did you mean "python"?`,
		fn("spec: {podspec: {containers: [{name: c}]}}"): "Fission ignores spec.podspec " +
			"under poolmgr",
		fn("triggers: []"): "no trigger here names f",
		fn("spec: {InvokeStrategy: {ExecutionStrategy: {MinScale: 2}}}"): "runs under poolmgr, " +
			"which ignores MinScale",
		fn("") + prod + " {functions: {'*': {minScale: 2}}}": "minScale: has no effect, " +
			"as every match runs under poolmgr",
		fn("") + prod + " {functions: {'*': {image: i}}}": "image: has no effect, " +
			"as no match is a container function",
		fn("spec: {resources: {limits: {memory: 2Gi}}}"): "Fission ignores spec.resources " +
			"under poolmgr",
		"\n  environments: [{name: e, image: i, version: 2, spec: {poolsize: 9}}]": "Fission ignores poolsize",
	} {
		assert.Contains(t, render(t, project(t, spec)).result.Diagnostics.Error(), want)
	}
	for _, spec := range []string{
		twoFunctions,
		fn("buildcmd: ./main.py --release, triggers: [{http: {path: '/a/{id:[0-9]{3}}'}}], executor: newdeploy, " +
			"spec: {resources: {limits: {cpu: 1, memory: 128Mi}}}"),
		"\n  naming: stable" + executors + prod + " {functions: {'*': {minScale: 1, image: i}}}",
	} {
		assert.Empty(t, render(t, project(t, spec)).result.Diagnostics, spec)
	}
}

func TestNewerFissionMayHaveFieldsThatWeDoNotKnow(t *testing.T) {
	out := render(t, project(t, "\n  fissionVersion: '1.28'"+python+"\n  - {name: f, deployment: {dir: src/a}, "+
		"spec: {invocation: {mode: async}}}"))
	assert.Equal(t, "async", field(out.Get(t, fission.Function, "f"), "spec.invocation.mode"))
}
