package test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

const patchedShop = `
  defaults: {environment: python}
  environments: [{name: python, image: "python-env:1", builder: "python-builder:1"}, {name: other, image: other}]
  functions:
  - {name: orders, source: {dir: src}, env: {A: a, DB: {secretKeyRef: {name: db, key: k}}}, triggers: [{http: {path: /orders}}, {watch: {type: pod}}]}
  - {name: steady, deployment: {dir: src}, executor: newdeploy, naming: stable, triggers: [{cron: "@daily"}]}
  - {name: apart, environment: other, deployment: {dir: src}, env: {A: a}, triggers: [{http: {path: /apart}}]}`

// buildOf returns a kustomization of that config, with more lines.
func buildOf(t *testing.T, spec, more string) in {
	t.Helper()
	dir := testkit.Repo(t, files{
		"fission.yaml": testkit.Config(spec), "src/main.py": "x", "last.yaml": strings.Replace(testkit.Config(" {}"), "shop", "last", 1),
		"references.yaml":    string(fission.KustomizeConfig()),
		"kustomization.yaml": "generators: [fission.yaml]\nconfigurations: [references.yaml]\n" + more,
	})
	return in{Dir: dir}
}

func TestAChangeAfterTheGeneratorIsFollowed(t *testing.T) {
	t.Parallel()
	patch := func(kind, name, operation string) string {
		return "patches: [{target: {kind: " + kind + ", name: " + name + "}, patch: '- " + operation + "'}]\n"
	}
	for name, row := range map[string]struct {
		kustomization string
		// The same change, made in the config.
		old, changed string
		says         string
	}{
		"a runtime image": {
			patch("Environment", "python", `{op: replace, path: /spec/runtime/image, value: "python-env:2"}`),
			"python-env:1", "python-env:2", "changes Environment python after the generator has run, and " +
				"Function orders would run without",
		},
		"a field that a copy lacks": {
			patch("Environment", "python", "{op: add, path: /spec/imagepullsecret, value: pull}"),
			`"python-builder:1"`, `"python-builder:1", spec: {imagepullsecret: pull}`, "Function orders would run without",
		},
		"a variable": {
			patch("Environment", "python", `{op: add, path: /spec/runtime/container, value: {name: "", env: [{name: TZ, value: UTC}]}}`),
			`"python-builder:1"`, `"python-builder:1", env: {TZ: UTC}`, "would run without",
		},
		"a builder image": {
			"images: [{name: python-builder, newTag: '2'}]\n",
			"python-builder:1", "python-builder:2", "Package orders would not be built again",
		},
		"buildcmd": {
			patch("Package", "orders", "{op: add, path: /spec/buildcmd, value: make}"),
			"source: {dir: src}", "source: {dir: src}, buildcmd: make", "changes Package orders after",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			inConfig := buildOf(t, strings.Replace(patchedShop, row.old, row.changed, 1), "")
			want := testkit.Parse(t, inConfig.Run(t, "fission-krm", "render"))
			patched := buildOf(t, patchedShop, row.kustomization)
			assert.Equal(t, want.Canonical(), testkit.Parse(t, patched.Run(t, "fission-krm", "render")).Canonical())

			refused := patched.Try(t, testkit.KustomizeBuild(".")...)
			assert.Empty(t, refused.Stdout)
			assert.Contains(t, refused.Stderr, row.says)
			assert.Contains(t, refused.Stderr, "last under `transformers:`")
			followed := buildOf(t, patchedShop, row.kustomization+"transformers: [last.yaml]\n")
			assert.ElementsMatch(t, want.Names(),
				testkit.Parse(t, followed.Run(t, testkit.KustomizeBuild(".")...)).Names())

			const renaming = "namePrefix: p-\nnamespace: prod\nlabels: [{pairs: {team: shop}}]\nsecretGenerator: [{name: db, literals: [k=v]}]\n"
			before := testkit.Parse(t, buildOf(t, patchedShop, renaming).Run(t, "fission-krm", "render"))
			after := testkit.Parse(t, buildOf(t, patchedShop, renaming+row.kustomization).Run(t, "fission-krm",
				"render"))
			assertLinked(t, after, append(fission.Kinds(), fission.ConfigMap)...)
			assert.Equal(t, before.Get(t, fission.Function, "apart").Name(),
				after.Get(t, fission.Function, "apart").Name())
			assert.NotEqual(t, before.Get(t, fission.Function, "orders").Name(),
				after.Get(t, fission.Function, "orders").Name())
			for _, o := range slices.Concat(after.OfKind(fission.Environment), after.OfKind(fission.Function)) {
				assert.Regexp(t, "^prod/p-.* shop$", o.Namespace()+"/"+o.Name()+" "+field(o, "metadata.labels.team"))
			}
		})
	}
}

func TestAChangeThatReachesTheCodeRenamesNothing(t *testing.T) {
	t.Parallel()
	want := testkit.Parse(t, buildOf(t, patchedShop, "").Run(t, "fission-krm", "render")).Names()
	for _, more := range []string{
		"images: [{name: python-env, newTag: '2'}]",
		"patches: [{target: {kind: Environment, name: python}, patch: '- {op: add, path: /spec/poolsize, value: 9}'}]",
		"patches: [{target: {kind: Environment}, patch: '- {op: add, path: /spec/imagepullsecret, value: pull}'}]",
		"patches: [{target: {kind: Environment, name: python-.*}, patch: '- {op: add, path: /spec/imagepullsecret, value: pull}'}]",
	} {
		project := buildOf(t, patchedShop, more)
		rendered := project.Run(t, "fission-krm", "render")
		assert.Equal(t, want, testkit.Parse(t, rendered).Names(), more)
		assert.Equal(t, project.Run(t, testkit.KustomizeBuild(".")...), rendered, more)
	}
}
