package test

import (
	"flag"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render"
	"github.com/fission-krm/fission-krm/internal/render/fold"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// This file holds the kustomize binary to `render` where overlays come after the functions have been folded.

const (
	foldsLast = "transformers: [rollout.yaml]\n"

	sealedSecret = "{apiVersion: bitnami.com/v1alpha1, kind: SealedSecret, metadata: {name: sealed}}"
	sealedNames  = `nameReference: [{kind: SealedSecret, fieldSpecs: [{kind: Function, path: spec/secrets/name}]}]`
)

// What an overlay may do to rendered output too. LEVEL is the name of its directory.
var renamingFields = map[string][]string{
	"namespace":         {"", "shop", "other"},
	"namePrefix":        {"", "a-", "b-"},
	"nameSuffix":        {"", "", "-z"},
	"labels":            {"", "", "[{pairs: {team: '12'}}]", "[{pairs: {tier: 'on'}, includeSelectors: true}]"},
	"commonAnnotations": {"", "", "{note: 'a: b'}"},
	"images":            {"", "[{name: python-env, newTag: LEVEL}, {name: web, newTag: LEVEL}]"},
}

var changingFields = map[string][]string{
	"images":          {"[{name: python-builder, newTag: LEVEL}]"},
	"secretGenerator": {"", "[{name: db, behavior: merge, literals: [LEVEL=v]}]"},
	"patches": {"", "", "",
		jsonPatch(`{kind: Function}`, "/spec/idletimeout", `9`),
		jsonPatch(`{kind: Function, name: web}`, "/spec/podspec/imagePullSecrets", `[{"name": "db"}]`),
		jsonPatch(`{kind: Time.*}`, "/spec/cron", `"@hourly"`),
		jsonPatch(`{kind: Environment, name: python}`, "/spec/terminationGracePeriod", `9`),
		jsonPatch(`{kind: Package, name: orders}`, "/spec/buildcmd", `"make"`),
		`[{patch: '{apiVersion: fission.io/v1, kind: Function, metadata: {name: web}, spec: {functionTimeout: 6}}'}]`,
		`[{patch: '{apiVersion: fission.io/v1, kind: TimeTrigger, metadata: {name: billing}, $patch: delete}'}]`,
	},
	"replacements": {"", "", "", "[{source: {kind: ConfigMap, name: settings, fieldPath: data.k}, " +
		"targets: [{select: {kind: MessageQueueTrigger}, fieldPaths: [spec.topic]}]}]"},
}

// stack is a project of some kustomizations, of which each builds on the one before.
type stack struct {
	files
	// tag is that of the runtime's and the container's image in the end.
	tag string
}

func (s *stack) drawFields(t *rapid.T, dir string, choices ...map[string][]string) {
	all := map[string][]string{}
	for _, fields := range choices {
		for field, values := range fields {
			all[field] = append(all[field], values...)
		}
	}
	for _, field := range slices.Sorted(maps.Keys(all)) {
		value := strings.ReplaceAll(rapid.SampledFrom(all[field]).Draw(t, field), "LEVEL", dir)
		if value != "" {
			s.files[dir+"/kustomization.yaml"] += field + ": " + value + "\n"
		}
		if strings.Contains(value, "python-env") {
			s.tag = ":" + dir
		}
	}
}

func drawBase(t *rapid.T) *stack {
	one := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "config") }
	settings := func() string {
		return one("", "secrets: [db], configMaps: [settings],", "secrets: [sealed],", "env: {A: b},", "naming: stable,",
			"group: all,", "env: {A: {secretKeyRef: {name: db, key: k}}},")
	}
	return &stack{files: files{
		"base/src/main.py": testkit.Noise(1, 3000), "base/sealed.yaml": sealedSecret, "base/names.yaml": sealedNames,
		"base/fission.yaml": testkit.Config(fmt.Sprintf(drawnFunctions, one("", "env: {TZ: UTC}"), settings(),
			one("", "{http: {path: /orders}},"), settings(), settings(), "")),
		"base/kustomization.yaml": generator + component + "resources: [sealed.yaml]\nconfigurations: [names.yaml]\n" +
			"secretGenerator: [{name: db, literals: [k=v], options: {annotations: {fission-krm.dev/allow-plain: 'true'}}}]\n" +
			"configMapGenerator: [{name: settings, literals: [k=v]}]\n",
	}}
}

// drawStack returns one of two or three overlays, whose last is top. At least one level lists the transformer.
func drawStack(t *rapid.T) *stack {
	s := drawBase(t)
	s.drawFields(t, "base", renamingFields)
	levels := rapid.SampledFrom([][]string{{"base", "one", "top"}, {"base", "one", "two", "top"}}).Draw(t, "levels")
	first := rapid.IntRange(0, len(levels)-1).Draw(t, "the first to fold")
	for i, dir := range levels {
		s.files[dir+"/rollout.yaml"] = testkit.RolloutTransformer
		if i > 0 {
			resources := "../" + levels[i-1]
			if i == 1 && rapid.IntRange(0, 5).Draw(t, "a hand-written route") == 5 {
				s.files[dir+"/route.yaml"], resources = drawnFiles["route.yaml"], resources+", route.yaml"
			}
			s.files[dir+"/kustomization.yaml"] = "resources: [" + resources + "]\n"
			s.drawFields(t, dir, renamingFields, changingFields)
		}
		if i == first || i > first && rapid.IntRange(0, 5).Draw(t, "folds again") == 5 {
			s.files[dir+"/kustomization.yaml"] += foldsLast
		}
	}
	return s
}

// requireWhole checks that every reference resolves, that the engine would take each rollout, and that the code runs
// on the images with a tag.
func requireWhole(t require.TestingT, objects testkit.Objects, tag string) {
	all, err := fold.Unfold(objects)
	require.NoError(t, err)
	isThere := map[fission.ID]bool{}
	for _, o := range all {
		id := o.ID().OrInDefault()
		if node.Text(o.Node, "kind") == "SealedSecret" {
			id.Kind = fission.Secret
		}
		isThere[id] = true
	}
	for _, o := range all {
		for _, id := range o.Targets() {
			require.True(t, isThere[id.OrInDefault()], "%s names %s, which is not in %v", o.ID(), id, objects.Names())
		}
	}
	require.Empty(t, objects.OfKind(fission.Function))
	for _, o := range objects.OfKind(fission.Rollout) {
		r, err := api.Decode(o)
		require.NoError(t, err)
		require.NoError(t, r.Validate())
		require.True(t, r.DeclaredEnvironment().Name == "" || isThere[r.DeclaredEnvironment()], r.DeclaredEnvironment())
		for _, kept := range r.Spec.Retained {
			require.True(t, isThere[fission.ID{Kind: kept.Kind, Namespace: r.Namespace, Name: kept.Name}], kept)
		}
		if r.Spec.Group != nil {
			require.Positive(t, r.Spec.Group.Size)
		}
		if r.Spec.Function.Executor() == fission.Container {
			require.Equal(t, "web"+tag, field(r.Spec.Function, "spec.podspec.containers.image"))
		} else {
			require.Equal(t, "python-env"+tag, path.Base(field(r.Spec.Environment, "spec.runtime.image")))
		}
	}
}

// slowChecks is how many cases checkSlowly tries, unless -rapid.checks asks for more than rapid's own number.
const slowChecks = 30

// checkSlowly is rapid.Check for a property that starts many programs.
func checkSlowly(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	checks := flag.Lookup("rapid.checks")
	started, passed := 0, 0
	rapid.Check(t, func(rt *rapid.T) {
		isShrinking := started > passed
		if passed < slowChecks || isShrinking || checks.Value.String() != checks.DefValue {
			started++
			property(rt)
			passed++
		}
	})
}

func renderIn(t *testing.T, repo, dir string) (string, error) {
	t.Helper()
	result, err := render.Path(t.Context(), filepath.Join(repo, dir), render.Options{Root: repo})
	if err != nil {
		return "", err
	}
	var printed strings.Builder
	err = result.WriteYAML(&printed, result.Objects)
	return printed.String(), err
}

func TestStackedOverlaysGiveWhatRenderDoes(t *testing.T) {
	t.Parallel()
	compared := 0
	checkSlowly(t, func(rt *rapid.T) {
		s := drawStack(rt)
		repo := kustomized(t, s.files)
		want, err := renderIn(t, repo, "top")
		got := in{Dir: repo}.Try(t, testkit.KustomizeBuild("top")...)
		if err != nil { // only for what is wrong with kustomize's own result, which kustomize does not check
			if got.Code == 0 {
				require.Error(rt, fission.Validator{}.Validate(unfolded(t, got.Stdout)).Err(), "%v", err)
			}
			return
		}
		if got.Code != 0 {
			require.Contains(rt, s.files, "one/route.yaml", "only what is added later cannot be folded: %s", got.Stderr)
			require.Contains(rt, got.Stderr, "kind: FissionRolloutTransformer")
			testkit.Write(t, repo, files{"top/kustomization.yaml": s.files["top/kustomization.yaml"] + foldsLast})
			got = in{Dir: repo}.Try(t, testkit.KustomizeBuild("top")...)
		}
		require.Equal(rt, want, got.Stdout, got.Stderr)
		if s.files["one/route.yaml"] == "" { // which may be in another namespace than its function
			requireWhole(rt, testkit.Parse(t, got.Stdout), s.tag)
		}
		compared++
	})
	assert.Greater(t, compared, slowChecks/2, "most kustomizations must build")
}

func TestAKustomizationOverRenderedOutputReachesTheCode(t *testing.T) {
	t.Parallel()
	checkSlowly(t, func(rt *rapid.T) {
		s := drawBase(rt)
		// kustomize knows nothing of the project's own references by then.
		s.files["base/fission.yaml"] = strings.ReplaceAll(s.files["base/fission.yaml"], "[sealed]", "[db]")
		s.files["one/kustomization.yaml"] = "resources: [../out]\n"
		s.files["top/kustomization.yaml"] = "resources: [../one]\n"
		s.drawFields(rt, "one", renamingFields)
		s.drawFields(rt, "top", renamingFields)
		repo := in{Dir: kustomized(t, s.files)}
		repo.Run(t, ours("render", "base", "--deployer=flux", "-o", "out")...)
		built := repo.Run(t, "kustomize", "build", "top")
		requireWhole(rt, testkit.Parse(t, built), s.tag)
		rendered, err := renderIn(t, repo.Dir, "top")
		require.NoError(rt, err)
		require.Equal(rt, testkit.Parse(t, built).Names(), testkit.Parse(t, rendered).Names())
		require.Equal(rt, testkit.Parse(t, built).OfKind(fission.Rollout).Canonical(),
			testkit.Parse(t, rendered).OfKind(fission.Rollout).Canonical())

		// The same overlays, before folding.
		testkit.Write(t, repo.Dir, files{"one/kustomization.yaml": strings.Replace(s.files["one/kustomization.yaml"], "../out", "../base", 1)})
		before := testkit.Parse(t, repo.Run(t, ours("render", "top", "--deployer=flux")...))
		for _, o := range before.OfKind(fission.Rollout) {
			want, got := rolloutOf(t, before, o.Name()), rolloutOf(t, testkit.Parse(t, built), o.Name())
			for i, held := range want.Spec.Objects() {
				after := got.Spec.Objects()[i]
				require.Equal(rt, held.ID(), after.ID())
				require.Equal(rt, held.Annotation("note"), after.Annotation("note"))
				require.Equal(rt, node.Canonical(node.Get(held.Node, "metadata", "labels")),
					node.Canonical(node.Get(after.Node, "metadata", "labels")))
			}
		}
	})
}
