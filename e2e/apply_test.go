package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fission-krm/fission-krm/internal/testkit"
	"github.com/fission-krm/fission-krm/pkg/fission"
)

// refused runs a command that must fail without changing anything.
func (s shop) refused(t *testing.T, want string, args ...string) {
	t.Helper()
	before := s.versions(t, fission.Kinds()...)
	out := s.Try(t, append([]string{"fission-krm"}, args...)...)
	assert.Equal(t, 1, out.Code)
	assert.Contains(t, out.Stderr, want)
	assert.Equal(t, before, s.versions(t, fission.Kinds()...))
}

func TestApplyTwiceAndDryRun(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	assert.Contains(t, s.Try(t, "fission-krm", "apply", "--dry-run").Stderr, "created (dry run)")
	assert.Empty(t, s.live(t))
	s.Run(t, "fission-krm", "apply")
	before := s.versions(t, fission.Kinds()...)
	assert.NotRegexp(t, "created|configured|deleted", s.Try(t, "fission-krm", "apply", "--prune").Stderr)
	s.edit(t, "v2")
	assert.Regexp(t, `Function \S+/orders-\w+ deleted \(dry run\)`, s.Try(t, "fission-krm", "apply", "--prune", "--dry-run").Stderr)
	assert.Equal(t, before, s.versions(t, fission.Kinds()...))
}

func TestApplyCreatesItsNamespaceAndOtherObjects(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	c.runFission(t, "fresh")
	dir := testkit.Repo(t, files{
		"kustomization.yaml": "namespace: fresh\nresources: [more.yaml]\ngenerators: [fission.yaml]\nsecretGenerator: [{name: db, literals: [a=b]}]",
		"more.yaml":          "{apiVersion: v1, kind: Namespace, metadata: {name: fresh}}",
		"fission.yaml":       testkit.Config(strings.Replace(shopHead, "env: {A: b}", "secrets: [db]", 1)), "orders/main.py": "v1",
	})
	out := in{Dir: dir, Env: []string{kubeconfig(t, c.env.Config, "default")}}.Try(t, "fission-krm", "apply")
	require.Zero(t, out.Code, out.Stderr)
	assert.Regexp(t, `(?s)^Namespace fresh created.*Package .*waiting for builds.*Secret fresh/db-.*Function .*HTTPTrigger `, out.Stderr)
}

func TestApplyPrintsTheBuildLog(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.edit(t, brokenSource)
	out := s.Try(t, "fission-krm", "apply")
	assert.Equal(t, 1, out.Code)
	assert.Contains(t, out.Stderr, "The build log:\npip install\nSyntaxError on line 1\n")
	assert.Empty(t, s.live(t).OfKind(fission.Function))

	s.edit(t, endlessSource)
	assert.Regexp(t, `timed out after 2s, waiting for builds: Package \S+ \(running\)`, s.Try(t, "fission-krm", "apply", "--timeout=2s").Stderr)
}

func TestApplyWaitsForPodsBeforeMovingTriggers(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.Run(t, "fission-krm", "apply")
	s.edit(t, "v2")
	s.configure(t, strings.Replace(shopHead, "env: {A: b}", "annotations: {test/pods: never}", 1))
	for range 2 { // the second run finds the Function there already, and must wait all the same
		assert.Contains(t, s.Try(t, "fission-krm", "apply", "--prune", "--timeout=3s").Stderr, "timed out after 3s, waiting for pods")
		assert.Equal(t, "v1", s.serving(t))
	}
	s.Run(t, "fission-krm", "apply", "--no-wait-for-pods")
	assert.Equal(t, "v2", s.serving(t))
}

func TestApplyReportsConflicts(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.Run(t, "fission-krm", "apply")
	s.apply(t, "{apiVersion: fission.io/v1, kind: TimeTrigger, metadata: {name: steady, namespace: "+s.namespace+"}, spec: {cron: '@hourly'}}", client.ForceOwnership)
	s.edit(t, "v2")
	s.refused(t, `conflict with "kubectl": .spec.cron`, "apply")
	s.Run(t, "fission-krm", "apply", "--force-conflicts")
	assert.Equal(t, "@daily", field(s.live(t).Get(t, fission.TimeTrigger, "steady"), "spec.cron"))
}

func TestApplyRefusesToFreezeAFunction(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	spec := func(environment, function string) string {
		return "\n  environments: [{name: a, image: i, " + environment + "}, {name: b, image: i}]\n  defaults: {environment: a, naming: stable}" +
			"\n  functions: [{name: f, deployment: {dir: extra}, executor: newdeploy, " + function + "}]"
	}
	s.configure(t, spec("", ""))
	s.Run(t, "fission-krm", "apply")
	for want, changed := range map[string]string{
		"its labels would change":                      spec("", "labels: {version: v2}"),
		"it would move from Environment a to b":        spec("", "environment: b"),
		"the labels of its Environment a would change": spec("labels: {team: x}", ""),
	} {
		s.configure(t, changed)
		s.refused(t, want, "apply")
	}
	s.configure(t, spec("labels: {team: x}", "naming: hashed"))
	s.Run(t, "fission-krm", "apply", "--prune")
	testkit.Write(t, s.Dir, files{"kustomization.yaml": "generators: [fission.yaml]\nlabels: [{pairs: {version: v3}}]"})
	s.refused(t, "make the change in the config, or list a transformer after it", "apply")
}

func TestContexts(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.configure(t, shopHead+"\n  overlays: {prod: {context: prod}}")
	const want = `the overlay is for the kube context "prod", and this is "test"; pass --context prod`
	s.refused(t, want, "apply", "--overlay=prod")
	s.refused(t, want, "gc", "--overlay=prod", "--yes")
	s.refused(t, `context "gone" does not exist`, "apply", "--context=gone")
	s.Run(t, "fission-krm", "apply", "--overlay=prod", "--context=prod")
	s.Run(t, "fission-krm", "gc", "--overlay=prod", "--context=prod")
	assert.Contains(t, in{Dir: s.Dir}.Try(t, "fission-krm", "apply").Stderr, "no cluster is configured")
}

func TestPruneTakesOnlyItsOwn(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	other := strings.NewReplacer("name: shop", "name: other", "extra", "theirs").Replace(testkit.Config("\n  defaults: {environment: python}\n  functions:" + shopExtra))
	testkit.Write(t, s.Dir, files{"other.yaml": other, "theirs/main.py": "x", "twin/kustomization.yaml": "namePrefix: twin-\ngenerators: [fission.yaml]", "twin/fission.yaml": testkit.Config(" {from: ../fission.yaml}")})
	for _, path := range []string{"fission.yaml", "other.yaml", "twin"} {
		s.Run(t, "fission-krm", "apply", "--prune", path)
	}
	extra := s.live(t).Get(t, fission.Function, "extra").Name()
	s.apply(t, "{apiVersion: fission.io/v1, kind: TimeTrigger, metadata: {name: by-hand, namespace: "+s.namespace+"}, spec: {cron: '@daily', functionref: {type: name, name: "+extra+"}}}")
	before := s.live(t).Names()

	s.configure(t, shopHead)
	assert.Contains(t, s.Try(t, "fission-krm", "apply").Stderr, "extra kept: no longer declared; --prune deletes it")
	assert.Equal(t, before, s.live(t).Names())
	assert.Contains(t, s.Try(t, "fission-krm", "apply", "--prune").Stderr, extra+" kept: TimeTrigger "+s.namespace+"/by-hand needs it")
	assert.ElementsMatch(t, before, append(s.live(t).Names(), "HTTPTrigger/extra"))
}

func TestGeneratorsDoNotOverwriteEachOther(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.Run(t, "fission-krm", "apply")
	other := func(image string) {
		testkit.Write(t, s.Dir, files{"other.yaml": strings.Replace(testkit.Config("\n  environments: [{name: python, image: "+image+", builder: python-builder}]"), "name: shop", "name: other", 1)})
	}
	other("another-env")
	s.refused(t, `belongs to the generator "shop", which declares it differently`, "apply", "other.yaml")
	other("python-env, version: 2") // the server refuses this before we can compare it
	s.refused(t, "immutable", "apply", "other.yaml")
	other("python-env")
	s.Run(t, "fission-krm", "apply", "other.yaml")
	other("another-env")
	s.Run(t, "fission-krm", "apply")
	s.Run(t, "fission-krm", "apply", "other.yaml", "--force-conflicts")
	assert.Equal(t, "another-env", field(s.live(t).Get(t, fission.Environment, "python"), "spec.runtime.image"))
}

func TestMigrationTakesFieldsOverFromTheCLI(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	trigger := func(name, metadata, spec string) string {
		return "{apiVersion: fission.io/v1, kind: TimeTrigger, metadata: {name: " + name + ", namespace: " + s.namespace + ", " + metadata + "}, spec: {functionref: {type: name, name: f}, " + spec + "}}\n---\n"
	}
	made := trigger("plain", "annotations: {fission-uid: x}", "cron: '@daily', subpath: /old") + trigger("labelled", "labels: {by: hand}", "cron: '@daily'")
	for _, u := range toUnstructured(t, testkit.Parse(t, made)) {
		require.NoError(t, s.Create(t.Context(), u, client.FieldOwner("fission")))
	}
	testkit.Write(t, s.Dir, files{"old/specs/t.yaml": trigger("plain", "", "cron: '@daily'") + trigger("labelled", "", "cron: '@daily'") +
		"{kind: Function, metadata: {name: f}, spec: {InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}}, podspec: {containers: [{name: f, image: i, ports: [{containerPort: 80}]}]}}}"})
	s.refused(t, "--prune cannot tell their objects from another project's", "apply", "old", "--prune")
	s.Run(t, "fission-krm", "apply", "old", "--force-conflicts")
	plain := s.live(t).Get(t, fission.TimeTrigger, "plain")
	assert.Empty(t, plain.Annotation("fission-uid"), "`fission spec destroy` no longer finds it")
	assert.NotEqual(t, "/old", field(plain, "spec.subpath"))
	assert.Equal(t, "hand", field(s.live(t).Get(t, fission.TimeTrigger, "labelled"), "metadata.labels.by"))

	testkit.Write(t, s.Dir, files{"old/specs/t.yaml": strings.Replace(testkit.Read(t, s.Dir)["old/specs/t.yaml"], "@daily", "@hourly", 1)})
	s.Run(t, "fission-krm", "apply", "old")
	assert.Equal(t, "@hourly", field(s.live(t).Get(t, fission.TimeTrigger, "plain"), "spec.cron"))
}
