package stack_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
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
		`(?s)^Namespace \S+ created.*Secret \S+/db-.*Package .*orders Building.*Function .*HTTPTrigger `, out)
	assert.Contains(t, out, "ConfigMap "+fresh+"/c created")
	p.serves(t)
}

func TestApplyPrintsTheBuildLog(t *testing.T) {
	p := newProject(t, code(doesNotBuild))
	assert.Regexp(t, `failed to build: SyntaxError: '\(' was never closed\n(?s:.*)\n +\| `, p.fails(t, "apply"))
	assert.Empty(t, p.live(t).OfKind(fission.Function))

	p.edit(t, code(buildsSlowly))
	eventually(t, func() string {
		out := p.fails(t, "apply", "--timeout=2s")
		assert.Contains(t, out, "timed out after 2s, waiting for orders (Package ")
		return unless(strings.Contains(out, "is being built)"), "the build has not started: %s", out)
	})
}

func TestApplyWaitsForPodsBeforeMovingTriggers(t *testing.T) {
	p := newProject(t, readyToRun)
	p.apply(t)
	serving := p.function(t).Name()
	p.edit(t, code(doesNotLoad))
	for range 2 { // the second run finds the Function there already, and must wait all the same
		assert.Contains(t, p.fails(t, "apply", "--no-check", "--prune"), "no database")
		p.answers(t, "orders", "v1 hello")
	}
	p.apply(t, "--no-wait-for-pods")
	assert.NotEqual(t, serving, p.function(t).Name())
}

func TestAStableFunctionThatFissionWouldFreezeIsMadeAnew(t *testing.T) {
	p, release := scenario{byApply, fission.Newdeploy, config.Stable}.install(t, readyToRun)
	before := p.function(t)
	p.releases(t, "a label", release, func(s *shop) { s.Code, s.MoreFunction = "v2", "labels: {version: v2}" })
	assert.Equal(t, "orders", p.function(t).Name())
	assert.NotEqual(t, field(before, "metadata.uid"), field(p.function(t), "metadata.uid"))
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

// leastRights are those that docs/reference.md asks for in the project's namespace. None reaches the router.
const leastRights = `
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: ci, namespace: %[1]s}
rules:
- {apiGroups: [fission.io], resources: ["*"], verbs: [get, list, create, patch, delete]}
- {apiGroups: [fission-krm.dev], resources: [fissionrollouts], verbs: [get, list, create, patch, delete]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, patch, delete]}
- {apiGroups: [""], resources: [configmaps], verbs: [get, list, create, patch, delete]}
- {apiGroups: [""], resources: [pods, pods/log], verbs: [get, list, delete]}
- {apiGroups: [apps], resources: [deployments, deployments/scale], verbs: [list, patch]}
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
	apply(t, fmt.Sprintf(leastRights, namespace))
	p.Env = []string{kubeconfig(t, as(namespace), namespace)}
	eventually(t, func() string {
		return unless(p.Try(t, "kubectl", "auth", "can-i", "list", "deployments").Code == 0,
			"the role is not in effect")
	})
}

func TestApplyDoesNotGoOnUncheckedByItself(t *testing.T) {
	p := newProject(t)
	p.restrict(t, p.Namespace)
	p.refuses(t, "pass --no-check", "apply")
	p.apply(t, "--no-check")
	p.cutOffBuilder(t)
	p.edit(t, code("v2"))
	p.Env = append(p.Env, "FISSION_ROUTER_URL=http://"+cluster.Router)
	p.refuses(t, "Nothing was changed; to deploy without judging, set `rollout: {observe: 0}`", "apply")
	p.edit(t, func(s *shop) { s.MoreSpec = "rollout: {observe: 0}" })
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
	assert.Contains(t, p.fails(t, "apply", "-n", elsewhere, "--no-check", "--timeout=6s"),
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
		second.fails(t, "apply", "--no-check"))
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

func TestAnImageThatCannotBePulledGetsNoTraffic(t *testing.T) {
	p := newProject(t, readyToRun, poolmgr)
	p.apply(t)
	p.edit(t, func(s *shop) { s.Image = "registry.example.com/missing:1" })
	p.losesNothing(t, "the release", []string{p.answer()}, func() {
		eventually(t, func() string {
			report := p.fails(t, "apply", "--timeout=10s")
			return unless(strings.Contains(report, "the image "+p.Image+" cannot be pulled"), "%s", report)
		})
	})
}

func TestFissionsOwnWritesAreNoChange(t *testing.T) {
	p := newProject(t, readyToRun, stable, func(s *shop) {
		s.MoreFunction = `spec: {resources: {limits: {cpu: "0.5", memory: 1024Mi}}}`
	})
	p.apply(t)
	before := p.specs(t, fission.Kinds()...)
	assert.NotContains(t, p.apply(t), "configured")
	assert.Equal(t, before, p.specs(t, fission.Kinds()...))

	patch(t, fission.Function, p.Namespace, "orders", "spec: {InvokeStrategy: {ExecutionStrategy: {MaxScale: 7}}}")
	p.apply(t)
	scalesToMaxScale(t, p)

	p.edit(t, func(s *shop) { s.MoreFunction = "spec: {resources: {limits: {memory: 2048Mi}}}" })
	p.apply(t)
	assert.Empty(t, field(p.function(t), "spec.resources.limits.cpu"), "a quantity that the project drops goes")
	p.serves(t)
}

func TestApplyReportsAConflictWithAnotherTool(t *testing.T) {
	p := newProject(t, readyToRun)
	p.apply(t)
	patch(t, fission.Environment, p.Namespace, "python", "spec: {poolsize: 0}")
	p.refuses(t, `python: conflict with "another-tool" using fission.io/v1: .spec.poolsize`+"\nAnother tool has set", "apply")
	p.apply(t, "--force-conflicts")
	assert.Equal(t, "1", field(get(t, fission.Environment, p.Namespace, "python"), "spec.poolsize"))
}
