package stack_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/e2e/stack"
	"github.com/fission-krm/fission-krm/internal/config"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

func TestApplyTwiceAndDryRun(t *testing.T) {
	p := newProject(t, withExtra)
	assert.Contains(t, p.apply(t, "--dry-run"), "created (dry run)")
	assert.Empty(t, p.live(t))
	assert.NotContains(t, p.apply(t), "warning")
	before := p.specs(t, fission.Kinds()...)
	assert.NotRegexp(t, "created|configured|deleted|warning", p.apply(t, "--prune"))
	p.edit(t, code("v2"))
	assert.Regexp(t, `Function \S+/orders-\w+ deleted \(dry run\)`, p.apply(t, "--prune", "--dry-run"))
	assert.Equal(t, before, p.specs(t, fission.Kinds()...))
}

func TestApplyCreatesNamespacesAndOtherObjects(t *testing.T) {
	p := newProject(t, func(s *shop) { s.MoreFunction = "secrets: [db]" })
	fresh := p.Namespace + "-fresh"
	testkit.Write(t, p.Dir, files{
		"kustomization.yaml": "resources: [more.yaml]\ngenerators: [fission.yaml]\nsecretGenerator: [{name: db, " +
			"literals: [a=b]}]",
		"more.yaml": fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: %s}}\n---\n"+
			"{apiVersion: v1, kind: Namespace, metadata: {name: %[1]s}}", fresh),
	})
	out := p.apply(t)
	assert.Regexp(t,
		`(?s)^Namespace \S+ created.*Package .*waiting for builds.*Secret \S+/db-.*Function .*HTTPTrigger `, out)
	assert.Contains(t, out, "ConfigMap "+fresh+"/c created")
	p.serves(t)
}

func TestApplyPrintsTheBuildLog(t *testing.T) {
	p := newProject(t, code(doesNotBuild))
	assert.Regexp(t, `(?s)The build log:\n.*\nSyntaxError: '\(' was never closed\n`, p.fails(t, "apply"))
	assert.Empty(t, p.live(t).OfKind(fission.Function))

	p.edit(t, code(buildsSlowly))
	eventually(t, func() string {
		out := p.fails(t, "apply", "--timeout=2s")
		assert.Contains(t, out, "timed out after 2s, waiting for builds: Package ")
		return unless(strings.Contains(out, " (running)"), "the build has not started: %s", out)
	})
}

func TestApplyWaitsForPodsBeforeMovingTriggers(t *testing.T) {
	p := newProject(t, readyToRun)
	p.apply(t)
	serving := p.function(t).Name()
	p.edit(t, code(doesNotLoad))
	for range 2 { // the second run finds the Function there already, and must wait all the same
		assert.Contains(t, p.fails(t, "apply", "--no-check", "--prune", "--timeout=3s"),
			"timed out after 3s, waiting for pods")
		p.answers(t, "orders", "v1 hello")
	}
	p.apply(t, "--no-wait-for-pods")
	assert.NotEqual(t, serving, p.function(t).Name())
}

func TestApplyRefusesToFreezeAFunction(t *testing.T) {
	p := newProject(t)
	configure := func(environment, function string) {
		testkit.Write(t, p.Dir, files{"fission.yaml": testkit.Config(fmt.Sprintf(`
  environments: [{name: a, image: %[1]s, spec: {poolsize: 0}, %[2]s}, {name: b, image: %[1]s, spec: {poolsize: 0}}]
  defaults: {environment: a, naming: stable}
  functions: [{name: f, deployment: {dir: extra}, executor: newdeploy, %[3]s}]`, stack.RuntimeImage, environment, function))})
	}
	configure("", "")
	p.apply(t)
	for want, changed := range map[string][2]string{
		"its labels would change":                      {"", "labels: {version: v2}"},
		"it would move from Environment a to b":        {"", "environment: b"},
		"the labels of its Environment a would change": {"labels: {team: x}", ""},
	} {
		configure(changed[0], changed[1])
		p.refuses(t, want, "apply")
	}
	configure("labels: {team: x}", "naming: hashed")
	p.apply(t, "--prune")
	testkit.Write(t, p.Dir, files{"kustomization.yaml": "generators: [fission.yaml]\nlabels: [{pairs: {version: v3}}]"})
	p.refuses(t, "make the change in the config, or list a transformer after it", "apply")
}

func TestContexts(t *testing.T) {
	p := newProject(t, readyToRun, func(s *shop) { s.MoreSpec = "overlays: {prod: {context: prod}}" })
	const want = `the overlay is for the kube context "prod", and this is "test"; pass --context prod`
	p.refuses(t, want, "apply", "--overlay=prod")
	p.refuses(t, want, "gc", "--overlay=prod", "--yes")
	p.refuses(t, `context "gone" does not exist`, "apply", "--context=gone")
	p.apply(t, "--overlay=prod", "--context=prod")
	p.Run(t, "fission-krm", "gc", "--overlay=prod", "--context=prod")
	assert.Contains(t, in{Dir: p.Dir}.Try(t, "fission-krm", "apply").Stderr, "no cluster is configured")
}

func TestPruneTakesOnlyItsOwn(t *testing.T) {
	p := newProject(t, readyToRun, poolmgr, withExtra)
	other := testkit.Config("\n  functions: [{name: theirs, environment: python, deployment: {dir: extra}}]")
	testkit.Write(t, p.Dir, files{
		"other.yaml":        strings.Replace(other, "name: shop", "name: other", 1),
		"twin/fission.yaml": testkit.Config(" {from: ../fission.yaml}"),
		"twin/kustomization.yaml": "namePrefix: twin-\ngenerators: [fission.yaml]\n" +
			"patches: [{target: {kind: HTTPTrigger}, patch: '- {op: add, path: /spec/host, value: twin.example.com}'}]",
	})
	for _, path := range []string{"fission.yaml", "other.yaml", "twin"} {
		p.apply(t, "--prune", "--no-check", path)
	}
	extra := field(get(t, fission.HTTPTrigger, p.Namespace, "extra"), "spec.functionref.name")
	apply(t, fmt.Sprintf("{apiVersion: fission.io/v1, kind: TimeTrigger, metadata: {name: by-hand, namespace: %s}, "+
		"spec: {cron: '@daily', functionref: {type: name, name: %s}}}", p.Namespace, extra))
	before := p.live(t).Names()

	p.edit(t, func(s *shop) { s.HasExtra = false })
	assert.Contains(t, p.apply(t), "extra kept: no longer declared; --prune deletes it")
	assert.Equal(t, before, p.live(t).Names())
	assert.Contains(t, p.apply(t, "--prune"), extra+" kept: TimeTrigger "+p.Namespace+"/by-hand needs it")
	assert.ElementsMatch(t, before, append(p.live(t).Names(), "HTTPTrigger/extra"))
}

func TestGeneratorsDoNotOverwriteEachOther(t *testing.T) {
	p := newProject(t)
	p.apply(t)
	other := func(more string) {
		environment := fmt.Sprintf("\n  environments: [{name: python, builder: %s, spec: {poolsize: 1, "+
			"terminationGracePeriod: 5}, image: %s%s}]",
			p.Builder, p.Image, more)
		testkit.Write(t, p.Dir, files{
			"other.yaml": strings.Replace(testkit.Config(environment), "name: shop", "name: other", 1),
		})
	}
	other(":2")
	p.refuses(t, `belongs to the generator "shop", which declares it differently`, "apply", "other.yaml")
	other(", version: 2") // the server refuses this before we can compare it
	p.refuses(t, "immutable", "apply", "other.yaml")
	other("")
	p.apply(t, "other.yaml")
	p.edit(t, code("v2"))
	assert.NotContains(t, p.apply(t), "restarted", "passing the Environment back and forth stops no build")
	p.serves(t)
	other(":2")
	p.apply(t, "other.yaml", "--force-conflicts")
	assert.Equal(t, p.Image+":2", field(get(t, fission.Environment, p.Namespace, "python"), "spec.runtime.image"))
}

// releasedRights are those that docs/apply.md asked for in the last release, in one namespace.
const releasedRights = `
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: ci, namespace: %[1]s}
rules:
- {apiGroups: [fission.io], resources: ["*"], verbs: [get, list, create, patch, delete]}
- {apiGroups: [""], resources: [configmaps], verbs: [get, list, create, patch, delete]}
- {apiGroups: [apps], resources: [deployments], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: ci, namespace: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: ci}
subjects: [{kind: User, name: %[1]s}]
`

// restrict leaves the project's commands with only those rights.
func (p *project) restrict(t *testing.T, namespace string) {
	t.Helper()
	apply(t, fmt.Sprintf(releasedRights, namespace))
	p.Env = []string{kubeconfig(t, as(namespace), namespace)}
	eventually(t, func() string {
		return unless(p.Try(t, "kubectl", "auth", "can-i", "list", "deployments").Code == 0,
			"the role is not in effect")
	})
}

func TestApplyWorksWithTheReleasedRights(t *testing.T) {
	p := newProject(t)
	p.restrict(t, p.Namespace)
	assert.Regexp(t, "(?s)warning: new code is not checked, as .*warning: images are not checked", p.apply(t))
	p.cutOffBuilder(t)
	p.edit(t, code("v2"))
	assert.Contains(t, p.apply(t, "--prune"), "its builder is restarted")
	p.serves(t)
}

func TestApplyFailsInANamespaceThatFissionDoesNotWatch(t *testing.T) {
	p := newProject(t, readyToRun)
	elsewhere := unwatchedNamespace(t)
	out := p.fails(t, "apply", "-n", elsewhere)
	assert.Regexp(t,
		"the namespace "+elsewhere+" is not watched by Fission.*additionalFissionNamespaces.*default, test-0", out)
	assert.Empty(t, list(t, elsewhere, fission.Kinds()...))

	p.restrict(t, elsewhere) // with no right to see Fission's own Deployments, only the wait can tell
	assert.Contains(t, p.fails(t, "apply", "-n", elsewhere, "--timeout=2s"),
		"is Fission's builder manager watching this namespace?")
}

func TestApplyFailsOnARouteConflict(t *testing.T) {
	first := newProject(t, readyToRun)
	first.apply(t)
	second := anotherProject(t, readyToRun, code("theirs"))
	takePath := func(route string) {
		text := strings.Replace(second.files(t)["fission.yaml"], "path: "+second.path("orders"), route, 1)
		testkit.Write(t, second.Dir, files{"fission.yaml": text})
	}
	path := first.path("orders")
	for _, route := range []string{"path: " + path + ", methods: [POST, GET]", "prefix: " + path} {
		takePath(route)
		second.refuses(t, "the router already serves GET "+path+" for HTTPTrigger "+first.Namespace+"/orders", "apply")
	}
	takePath("path: " + path + ", methods: [POST]")
	second.apply(t)

	second.restrict(t, second.Namespace) // with no right to see the other trigger, only the router can tell
	takePath("path: " + path)
	assert.Regexp(t, `orders: the router refuses it \(RouteConflict\): .* `+first.Namespace+"/orders ",
		second.fails(t, "apply"))
	first.serves(t)
}

func TestApplyHandsARouteToARenamedTrigger(t *testing.T) {
	p := newProject(t, readyToRun)
	p.apply(t)
	p.edit(t, code("v2"))
	renamed := strings.Replace(p.files(t)["fission.yaml"], "triggers: [{", "triggers: [{name: renamed, ", 1)
	testkit.Write(t, p.Dir, files{"fission.yaml": renamed})
	p.refuses(t, "that one is no longer declared, so pass --prune", "apply")
	assert.NotContains(t, p.apply(t, "--prune"), "warning")
	assert.Equal(t, p.answer(), call(t.Context(), p.path("orders")).body)
}

func TestApplyFailsOnAnImageThatCannotBePulled(t *testing.T) {
	needCluster(t)
	const missing = "registry.example.com/missing:1"
	noPool := func(s *shop) {
		s.MoreSpec = "overlays: {only: {environments: {python: {spec: {poolsize: 0}}}}}\n  overlay: only"
	}
	for name, row := range map[string]struct {
		shop       []func(*shop)
		breakImage func(*shop)
		user       string
	}{
		"a pool":    {[]func(*shop){readyToRun, poolmgr}, func(s *shop) { s.Image = missing }, "Environment"},
		"newdeploy": {[]func(*shop){readyToRun, noPool, stable}, func(s *shop) { s.Image = missing }, "Function"},
		"a builder": {nil, func(s *shop) { s.Builder = missing }, "Environment"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, row.shop...)
			p.apply(t)
			p.serves(t)
			good := p.shop
			p.edit(t, row.breakImage)
			for range 2 { // the second run changes nothing, and must fail all the same
				assert.Regexp(t,
					row.user+` \S+: the image `+missing+` cannot be pulled \((ErrImagePull|ImagePullBackOff)`,
					p.fails(t, "apply", "--prune"))
			}
			p.serves(t)
			p.edit(t, func(s *shop) { *s = good }, code("v2"))
			p.apply(t, "--prune")
			p.serves(t)
		})
	}
	t.Run("a container function", func(t *testing.T) {
		p := newProject(t)
		testkit.Write(t, p.Dir, files{
			"fission.yaml": testkit.Config("\n  functions: [{name: web, executor: container, image: " + missing + "}]"),
		})
		assert.Regexp(t, `Function \S+: the image `+missing+` cannot be pulled`, p.fails(t, "apply"))
	})
}

func TestApplyBesideTheExecutor(t *testing.T) {
	needCluster(t)
	for _, row := range []struct {
		first    string
		executor fission.Executor
	}{{"fission-krm", fission.Poolmgr}, {released, fission.Poolmgr}, {released, fission.Newdeploy}} {
		t.Run(fmt.Sprint(row.executor, " deployed by ", row.first), func(t *testing.T) {
			p := newProject(t, readyToRun, func(s *shop) {
				s.Executor, s.Naming = row.executor, config.Stable
				s.MoreFunction = `spec: {resources: {limits: {cpu: "0.5", memory: 1024Mi}}}`
				s.MoreSpec = "overlays: {prod: {functions: {orders: {maxScale: 9, " +
					"spec: {InvokeStrategy: {ExecutionStrategy: {SpecializationTimeout: 200}}}}}}}"
			})
			p.applyWith(t, row.first)
			if row.first == released {
				require.Contains(t, p.Try(t, released, "apply").Stderr, `with "fission-bundle"`,
					"the fault that is to be shown")
			}
			before := p.specs(t, fission.Kinds()...)
			assert.NotContains(t, p.apply(t), "configured")
			assert.Equal(t, before, p.specs(t, fission.Kinds()...))

			p.apply(t, "--overlay=prod")
			p.MaxScale = 9
			scalesToMaxScale(t, p)
			assert.Equal(t, "200", field(p.function(t), "spec.InvokeStrategy.ExecutionStrategy.SpecializationTimeout"))

			p.edit(t, func(s *shop) { s.MoreFunction = "spec: {resources: {limits: {memory: 2048Mi}}}" })
			p.apply(t, "--overlay=prod")
			assert.Empty(t, field(p.function(t), "spec.resources.limits.cpu"), "a quantity that the project drops goes")
			assert.Equal(t, "2Gi", field(p.function(t), "spec.resources.limits.memory"))
			p.serves(t)
		})
	}
}

func TestApplyReportsAConflictWithAnotherTool(t *testing.T) {
	p := newProject(t, readyToRun, stable)
	p.apply(t)
	patch(t, fission.Function, p.Namespace, "orders", "spec: {InvokeStrategy: {ExecutionStrategy: {MaxScale: 7}}}")
	// This one is a conflict too, but with the executor, and must neither be reported nor hide the other.
	p.edit(t, func(s *shop) {
		s.MoreFunction = "spec: {InvokeStrategy: {ExecutionStrategy: {SpecializationTimeout: 200}}}"
	})
	p.refuses(t,
		`orders: conflict with "another-tool" using fission.io/v1: .spec.InvokeStrategy.ExecutionStrategy.MaxScale`+
			"\nAnother tool has set", "apply")
	p.apply(t, "--force-conflicts")
	scalesToMaxScale(t, p)
}

func TestDeployersSeeNoDriftInQuantities(t *testing.T) {
	needCluster(t)
	for _, d := range []deployer{byFluxGit, byArgoCD} {
		t.Run(d.name, func(t *testing.T) {
			p, release := scenario{d, fission.Newdeploy, config.Hashed}.install(t, readyToRun, func(s *shop) {
				s.MoreFunction = `spec: {resources: {limits: {cpu: 1, memory: 1024Mi}}}`
			})
			p.waitForExecutor(t)
			before := p.specs(t, fission.Function)
			require.NoError(t, release(t))
			assert.Equal(t, before, p.specs(t, fission.Function))
		})
	}
}
