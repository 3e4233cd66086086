package test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/deployer"
	"github.com/fission-krm/fission-krm/internal/render/fold"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

const twoFunctions = `
  environments: [{name: python, image: python-env}]
  defaults: {environment: python, deployment: {files: {main.py: x}}, group: shop}
  functions:
  - {name: orders, secrets: [db], env: {A: b}, triggers: [{http: {path: /orders}}, {cron: "@daily"}]}
  - {name: billing, naming: stable, rollout: {observe: 0}}`

const byHand = `
apiVersion: fission.io/v1
kind: Function
metadata: {name: legacy}
spec:
  InvokeStrategy: {ExecutionStrategy: {ExecutorType: poolmgr}, StrategyType: execution}
  environment: {name: python, namespace: default}
  package: {packageref: {name: elsewhere, namespace: default}}
---
apiVersion: fission.io/v1
kind: HTTPTrigger
metadata: {name: also}
spec: {relativeurl: /also, methods: [GET], functionref: {type: name, name: orders}}
`

func rolloutOf(t *testing.T, objects testkit.Objects, name string) *api.FissionRollout {
	t.Helper()
	r, err := api.Decode(objects.Get(t, fission.Rollout, name))
	require.NoError(t, err)
	return r
}

// unfolded parses manifests, with each FissionRollout replaced by what it holds.
func unfolded(t *testing.T, manifests string) testkit.Objects {
	t.Helper()
	objects, err := fold.Unfold(testkit.Parse(t, manifests))
	require.NoError(t, err)
	return objects
}

func TestTwoProjectsMayEachHaveAGroupOfOneName(t *testing.T) {
	t.Parallel()
	roundOf := func(config string) string {
		project := in{Dir: testkit.Repo(t, files{"fission.yaml": config})}
		folded := testkit.Parse(t, project.Run(t, "fission-krm", "render", "--deployer=flux"))
		return ledger.MembershipOf(rolloutOf(t, folded, "billing")).Name
	}
	config := testkit.Config(twoFunctions)
	assert.NotEqual(t, roundOf(config), roundOf(strings.Replace(config, "name: shop", "name: office", 1)))
}

func TestADeployerGetsRolloutsOfThePlainObjects(t *testing.T) {
	t.Parallel()
	project := in{Dir: testkit.Repo(t, files{"fission.yaml": testkit.Config(twoFunctions)})}
	plain := testkit.Parse(t, project.Run(t, "fission-krm", "render"))
	assert.Empty(t, plain.OfKind(fission.Rollout))
	for _, tool := range []string{"flux", "argocd"} {
		manifests := project.Run(t, "fission-krm", "render", "--deployer", tool)
		folded := testkit.Parse(t, manifests)
		assert.Empty(t, slices.Concat(folded.OfKind(fission.Function), folded.OfKind(fission.HTTPTrigger)))
		assert.ElementsMatch(t, plain.Names(), unfolded(t, manifests).Names())
		assert.True(t, deployer.IsNeverPruned(folded.Get(t, fission.Package, "orders")), tool)
		billing := rolloutOf(t, folded, "billing")
		assert.Equal(t, 2, billing.Spec.Group.Size)
		assert.Equal(t, billing.Spec.Group, rolloutOf(t, folded, "orders").Spec.Group)
		assert.Zero(t, billing.Spec.Settings.WithDefaults().Observe.Duration)
	}
	project.Run(t, "fission-krm", "render", "--deployer=flux", "-o", "out")
	assert.Contains(t, testkit.Read(t, project.Dir), "out/rollout/fissionrollout_orders.yaml")
	assert.Equal(t, "no changes\n", project.Run(t, "fission-krm", "diff", "--against", "out"))
}

func TestAnOverlayReplacesTheIgnoredStatuses(t *testing.T) {
	t.Parallel()
	project := in{Dir: testkit.Repo(t, files{"fission.yaml": testkit.Config(twoFunctions + `
  rollout: {ignoreStatus: [429, 503]}
  overlays:
    dev: {rollout: {observe: 10s}}
    prod: {rollout: {ignoreStatus: []}, functions: {billing: {rollout: {ignoreStatus: [401]}}}}`)})}
	ignored := func(overlay, function string) []int {
		folded := testkit.Parse(t, project.Run(t, "fission-krm", "render", "--deployer=flux", "--overlay", overlay))
		return rolloutOf(t, folded, function).Spec.Settings.IgnoreStatus
	}
	assert.Equal(t, []int{429, 503}, ignored("dev", "billing"))
	assert.Empty(t, ignored("prod", "orders"))
	assert.Equal(t, []int{401}, ignored("prod", "billing"))
}

func TestACheckMayBeAList(t *testing.T) {
	t.Parallel()
	project := in{Dir: testkit.Repo(t, files{})}
	withCheck := func(check string) fission.Object {
		testkit.Write(t, project.Dir, files{"fission.yaml": testkit.Config(strings.Replace(twoFunctions, "name: orders,",
			"name: orders, check: "+check+",", 1))})
		return testkit.Parse(t, project.Run(t, "fission-krm", "render")).Get(t, fission.Function, "orders")
	}
	assert.Equal(t, withCheck("{path: /a}").Name(), withCheck("[{path: /a}]").Name())
	assert.Equal(t, withCheck("true").Name(), withCheck("[]").Name())
	project.Run(t, "fission-krm", "render", "-o", "before")
	checks, err := api.ChecksOf(withCheck("[{path: /a}, {method: POST, headers: {Authorization: hunter2}}]"))
	require.NoError(t, err)
	assert.Equal(t, []api.Request{{Path: "/a"}, {Method: "POST", Headers: map[string]string{"Authorization": "hunter2"}}}, checks)
	changes := project.Try(t, "fission-krm", "diff", "--against", "before").Stdout
	assert.Contains(t, changes, "check[1].headers.Authorization")
	assert.NotContains(t, changes, "hunter2")
}

func TestTheTransformerFollowsAllThatKustomizeDoes(t *testing.T) {
	t.Parallel()
	dir := testkit.Repo(t, files{
		"fission.yaml": testkit.LocalConfig(twoFunctions), "rollout.yaml": testkit.RolloutTransformer, "hand.yaml": byHand,
		"references.yaml": string(fission.KustomizeConfig()),
		"kustomization.yaml": `{namespace: shop, namePrefix: p-, resources: [hand.yaml], generators: [fission.yaml],
  configurations: [references.yaml], secretGenerator: [{name: db, literals: [a=b]}],
  images: [{name: python-env, newTag: fixed}], transformers: [rollout.yaml]}`,
	})
	built := in{}.Run(t, testkit.KustomizeBuild(dir)...)
	assert.Equal(t, built, in{Dir: dir}.Run(t, "fission-krm", "render"))
	objects := testkit.Parse(t, built)
	orders, secret := rolloutOf(t, objects, "orders"), objects.OfKind(fission.Secret)[0]
	assert.Equal(t, "p-orders", orders.Name)
	assert.Equal(t, secret.ID(), orders.Spec.Function.Refers(fission.Secret))
	assert.Equal(t, []api.Reference{{Kind: fission.Secret, Name: secret.Name()}}, orders.Spec.Retained)
	assert.True(t, deployer.IsNeverPruned(secret))
	assert.Equal(t, "python-env:fixed", field(orders.Spec.Environment, "spec.runtime.image"))
	require.Len(t, orders.Spec.Triggers, 3)
	for _, trigger := range orders.Spec.Triggers {
		assert.Equal(t, orders.Spec.Function.ID(), trigger.Refers(fission.Function))
	}
	assert.Len(t, objects.OfKind(fission.Rollout), 3, "the hand-written Function has one too")
}

func TestTheTransformerNamesAgainOnlyWhatItMust(t *testing.T) {
	t.Parallel()
	const spec = `
  environments: [{name: python, image: python-env, builder: python-builder}]
  functions: [{name: f, environment: python, source: {files: {main.py: x}}, env: {A: b}, triggers: [{cron: "@daily"}]}]`
	build := func(line string) *api.FissionRollout {
		dir := testkit.Repo(t, files{
			"fission.yaml": testkit.Config(spec), "rollout.yaml": testkit.RolloutTransformer,
			"references.yaml":    string(fission.KustomizeConfig()),
			"kustomization.yaml": "generators: [fission.yaml]\nconfigurations: [references.yaml]\ntransformers: [rollout.yaml]\n" + line,
		})
		built := in{}.Run(t, testkit.KustomizeBuild(dir)...)
		assert.Equal(t, built, in{Dir: dir}.Run(t, "fission-krm", "render"), line)
		return rolloutOf(t, testkit.Parse(t, built), "f")
	}
	before := build("").Spec.Function
	for line, want := range map[string]struct{ isBuilt, isNamed bool }{
		"labels: [{pairs: {team: a}}]":                {},
		"images: [{name: python-builder, newTag: b}]": {true, true},
		"patches: " + jsonPatch(`{kind: Environment, name: python}`, "/spec/terminationGracePeriod", "9"): {false, true},
	} {
		after := build(line).Spec.Function
		assert.Equal(t, want.isBuilt, after.Refers(fission.Package) != before.Refers(fission.Package), line)
		assert.Equal(t, want.isNamed, after.Name() != before.Name(), line)
	}
}

func TestAGeneratorSaysIfNothingMayCheckItsReleases(t *testing.T) {
	t.Parallel()
	for transformers, isSaid := range map[string]bool{"[]": true, "[rollout.yaml]": false} {
		dir := testkit.Repo(t, files{
			"fission.yaml": testkit.Config(twoFunctions + "\n  rollout: {check: true}"), "rollout.yaml": testkit.RolloutTransformer,
			"kustomization.yaml": "{generators: [fission.yaml], transformers: " + transformers + "}",
		})
		out := in{}.Try(t, testkit.KustomizeBuild(dir)...)
		assert.Equal(t, isSaid, strings.Contains(out.Stderr, "nothing checks these releases"), out.Stderr)
	}
}

func TestTheTransformerKeepsHandWrittenFilesUnderKpt(t *testing.T) {
	t.Parallel()
	if !testkit.HasKpt() {
		testkit.Skip(t, "kpt is not on PATH, and no package manager has it")
	}
	dir := testkit.Repo(t, files{
		"fission.yaml": testkit.LocalConfig(twoFunctions), "rollout.yaml": testkit.RolloutTransformer, "hand.yaml": byHand,
		"Kptfile": testkit.Kptfile("exec: fission-krm") + "  - {exec: fission-krm, configPath: rollout.yaml}\n",
	})
	render := func() files {
		out := testkit.KptRender(t, dir)
		require.Zero(t, out.Code, out.Stderr)
		return testkit.Read(t, dir)
	}
	first := render()
	assert.Equal(t, first, render())
	assert.Contains(t, first["hand.yaml"], "name: legacy")
	assert.Contains(t, first["generated/shop/fissionrollout_orders.yaml"], "/also")
	assert.Contains(t, first, "generated/rollout/fissionrollout_legacy.yaml")
	require.NoError(t, os.Remove(dir+"/hand.yaml"))
	assert.NotContains(t, render(), "generated/rollout/fissionrollout_legacy.yaml")
}

func TestWhatCannotBeRolledOutIsRefused(t *testing.T) {
	t.Parallel()
	const weights = `{apiVersion: fission.io/v1, kind: HTTPTrigger, metadata: {name: ab}, spec: {relativeurl: /ab, methods: [GET],
  functionref: {type: function-weights, name: "", functionweights: {orders: 50, billing: 50}}}}`
	for says, project := range map[string]files{
		"give the function `naming: stable`": {"ab.yaml": weights, "none.yaml": strings.Replace(testkit.Config(" {}"), "shop", "none", 1),
			"kustomization.yaml": "{generators: [fission.yaml], resources: [ab.yaml], transformers: [none.yaml, rollout.yaml]}"},
		"remove one of the two":             {"fission.yaml": testkit.Config(twoFunctions + "\n  rollout: {check: false}")},
		"takes no spec":                     {"rollout.yaml": testkit.RolloutTransformer + "spec: {observe: 1m}"},
		"list it under `transformers:`":     {"kustomization.yaml": "{generators: [fission.yaml], resources: [t.yaml]}", "t.yaml": strings.ReplaceAll(testkit.RolloutTransformer, "local-config", "other")},
		"must be a duration":                {"fission.yaml": testkit.Config(twoFunctions + "\n  rollout: {observe: 60}")},
		"above the step before it":          {"fission.yaml": testkit.Config(twoFunctions + "\n  rollout: {canary: {steps: [50, 10]}}")},
		"ignoreStatus[1]: must be from 400": {"fission.yaml": testkit.Config(twoFunctions + "\n  rollout: {ignoreStatus: [429, 200]}")},
		"must be 10s at most":               {"fission.yaml": testkit.Config(twoFunctions + "\n  rollout: {maxLatency: 1m}")},
		"has no effect with `check: false`": {"fission.yaml": testkit.Config(twoFunctions + "\n  rollout: {check: false, observe: 1m}")},
	} {
		dir := testkit.Repo(t, files{
			"fission.yaml": testkit.Config(twoFunctions), "rollout.yaml": testkit.RolloutTransformer,
			"kustomization.yaml": "{generators: [fission.yaml], transformers: [rollout.yaml]}",
		})
		testkit.Write(t, dir, project)
		out := in{Dir: dir}.Try(t, "fission-krm", "render")
		assert.Contains(t, out.Stderr, says)
		assert.Empty(t, out.Stdout, says)
	}
}
