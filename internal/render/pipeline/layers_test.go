package pipeline_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/pipeline"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

func TestDefaultsComeFirst(t *testing.T) {
	out := render(t, project(t, `
  defaults:
    environment: python
    delivery: {mode: url, url: {base: "https://dev.example.com"}}
    spec: {concurrency: 500, functionTimeout: 7, InvokeStrategy: {ExecutionStrategy: {ExecutorType: newdeploy, MaxScale: 5}}}
  functions:
  - {name: own, deployment: {dir: src/a}, executor: poolmgr, maxScale: 2, spec: {functionTimeout: null}}
  - {each: src/b, deployment: {dir: "{path}"}}`+prod+` {delivery: {url: {base: "https://prod.example.com"}}}`))
	own, plain := out.Get(t, fission.Function, "own"), out.Get(t, fission.Function, "b")
	assert.Equal(t, []string{"poolmgr", "2", "2", ""}, []string{string(own.Executor()), field(own, maxScale),
		field(own, "spec.concurrency"), field(own, "spec.functionTimeout")})
	assert.Equal(t, []string{"newdeploy", "5", "1", "7"}, []string{
		string(plain.Executor()), field(plain, maxScale), field(plain, minScale), field(plain, "spec.functionTimeout"),
	})
	assert.Contains(t, field(out.Get(t, fission.Package, "own"), "spec.deployment.url"),
		"https://prod.example.com/own-")

	out = render(t, project(t, `
  defaults: {environment: python, delivery: {mode: oci, oci: {repository: "registry.example.com/{name}"}}}
  functions: [{each: src/a, deployment: {dir: "{path}"}}, {name: b, deployment: {dir: src/b}, delivery: null}]`))
	assert.Contains(t, field(out.Get(t, fission.Package, "a"), "spec.deployment.oci.image"), "registry.example.com/a@")
	assert.Equal(t, "literal", field(out.Get(t, fission.Package, "b"), "spec.deployment.type"))
}

func TestContainerPatchesOfDefaultsAndFunctionMerge(t *testing.T) {
	out := render(t, project(t, `
  defaults: {executor: container, spec: {podspec: {containers: [{image: default, workingDir: "/{name}", ports: [{containerPort: 9000}], env: [{name: A, value: a}]}]}}}
  functions: [{each: src/a, image: own, spec: {podspec: {containers: [{args: [x]}]}}}]`))
	fn := out.Get(t, fission.Function, "a")
	for path, want := range map[string]string{
		"image": "own", "workingDir": "/a", "args": "x", "env.value": "a", "ports.containerPort": "9000",
	} {
		assert.Equal(t, want, field(fn, "spec.podspec.containers."+path))
	}
}

func TestNullInAnOverlay(t *testing.T) {
	const function = python + "\n  - {name: f, deployment: {dir: src/a}, secrets: [dev-db], maxScale: 2}" + prod
	assert.NotContains(t, render(t, project(t, function+" {functions: {f: {secrets: null}}}")).yaml, "dev-db")
	for _, patch := range []string{
		"functions: {f: {env: null}}", "functions: {f: {maxScale: null}}", "environments: {python: {builder: null}}",
	} {
		assert.ErrorContains(t, failure(t, project(t, function+" {"+patch+"}")), "is empty, which changes nothing")
	}
	cancelled := project(t, "\n  from: base.yaml"+prod+" {functions: {f: {maxScale: null}}}", files{
		"base.yaml": testkit.Config(function + " {functions: {f: {maxScale: 9}}}"),
	})
	assert.Equal(t, "2", field(render(t, cancelled).Get(t, fission.Function, "f"), maxScale))
}

func TestOverlayMayChangeTheExecutor(t *testing.T) {
	to := func(executor string) string {
		return "spec: {InvokeStrategy: {ExecutionStrategy: {ExecutorType: " + executor + "}}}"
	}
	out := render(t, project(t, executors+prod+" {functions: {deploy: {maxScale: 2, "+to("poolmgr")+
		"}, pool: {minScale: 3, "+to("newdeploy")+"}}}"))
	assert.Equal(t, "2", field(out.Get(t, fission.Function, "deploy"), "spec.concurrency"))
	assert.Equal(t, "3", field(out.Get(t, fission.Function, "pool"), maxScale))
}

func TestImagesThatOverrideTheEnvironments(t *testing.T) {
	spec := func(builder string) string {
		return `
  environments: [{name: e, image: i, builder: b, spec: {builder: {container: {image: ` + builder + `}}, runtime: {podspec: {containers: [{name: e, image: dev}, {name: sidecar, image: s}]}}}}]
  functions: [{name: f, environment: e, source: {dir: src/a}}]`
	}
	before := render(t, project(t, spec("b1")), pipeline.Options{Images: map[string]string{"e": "prod"}})
	containers := node.Items(before.Get(t, fission.Environment, "e").Spec(), "runtime", "podspec", "containers")
	assert.Equal(t, []string{"prod", "s"}, []string{
		node.Text(containers[0], "image"), node.Text(containers[1], "image"),
	})
	assert.Contains(t, changes(before, render(t, project(t, spec("b2")))), "+Package f")
}

func TestReferencesPrecedePlainValuesOfEveryLayer(t *testing.T) {
	out := render(t, project(t, `
  defaults: {env: {DSN: "$(PW) $(WAS_PLAIN)", WAS_PLAIN: x}}
  environments: [{name: e, image: i, env: {A: "$(PW)"}}]
  functions:
  - {name: f, environment: e, deployment: {dir: src/a}, env: &secrets {PW: {secretKeyRef: {name: s, key: k}}, WAS_PLAIN: {secretKeyRef: {name: s, key: k}}}}
  - {name: web, executor: container, image: i, env: *secrets}`+prod+" {functions: {web: {env: {WAS_PLAIN: again}}}}"))
	envCopy := out.Get(t, fission.Environment, field(out.Get(t, fission.Function, "f"), "spec.environment.name"))
	for want, container := range map[string]*node.Node{
		"PW WAS_PLAIN A DSN": envCopy.RuntimeContainers()[0],
		"PW WAS_PLAIN DSN":   node.Items(out.Get(t, fission.Function, "web").Spec(), "podspec", "containers")[0],
	} {
		var names []string
		for _, v := range node.Items(container, "env") {
			names = append(names, node.Text(v, "name"))
		}
		assert.Equal(t, want, strings.Join(names, " "))
	}
}

func TestSharedPackageIsFoundInItsNamespace(t *testing.T) {
	out := render(t, project(t, `
  namespace: main
  packages: [{name: p, namespace: other, environment: node, deployment: {dir: src/a}}, {name: p, environment: python, deployment: {dir: src/a}}]
  functions:
  - {name: f, namespace: main, package: p}
  - {name: early, package: b}
  - {each: src/b, environment: go, deployment: {dir: "{path}"}}`))
	assert.Equal(t, "python", field(out.Get(t, fission.Function, "f"), "spec.environment.name"))
	assert.Equal(t, "go", field(out.Get(t, fission.Function, "early"), "spec.environment.name"))
}
