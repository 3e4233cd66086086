package test

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

const drawnFunctions = `
  defaults: {environment: python}
  environments: [{name: python, image: python-env, builder: python-builder, %s}]
  functions:
  - {name: orders, source: {dir: src}, %s triggers: [%s{watch: {type: pod}}]}
  - {name: billing, deployment: {dir: src}, %s triggers: [{cron: "@daily"}]}
  - {name: web, executor: container, image: web, %s triggers: [{queue: {type: kafka, topic: t}, spec: {secret: db}}]}
  overlays: {prod: {functions: {"*": {maxScale: 7}, orders: {env: {TIER: prod}}}}}
  %s`

// Each entry is one line of a kustomization, or none. The files that they name are in drawnFiles.
var drawnFields = map[string][]string{
	"namespace":  {"", "shop", "other"},
	"namePrefix": {"", "a-", "b-"},
	"nameSuffix": {"", "", "-z"},
	"labels":     {"", "", "[{pairs: {team: '12'}}]", "[{pairs: {tier: 'on'}, includeSelectors: true}]"},
	"images":     {"", "", "", "[{name: python-env, newTag: '2'}, {name: web, newName: web2}]"},
	"patches": {"", "", "",
		`[{patch: '{apiVersion: fission-krm.dev/v1alpha1, kind: FissionPackageMarker, metadata: {name: shop}}'}]`,
		jsonPatch(`{kind: Function}`, "/spec/idletimeout", `9`),
		jsonPatch(`{kind: Function, name: billing}`, "/spec/idletimeout", `8`),
		jsonPatch(`{kind: Function, name: "or.*"}`, "/spec/idletimeout", `7`),
		jsonPatch(`{kind: Time.*}`, "/spec/cron", `"@hourly"`),
		jsonPatch(`{kind: Deployment}`, "/spec/replicas", `2`),
		`[{patch: '{kind: X, metadata: {name: x, annotations: {a: b}}}', target: {labelSelector: fission-krm.dev/name}}]`,
		`[{patch: '{apiVersion: fission.io/v1, kind: TimeTrigger, metadata: {name: billing}, $patch: delete}'}]`,
	},
	"replacements": {"", "", "", "", "", "",
		"[{source: {kind: Package, name: orders, fieldPath: spec.source.literal, options: {delimiter: A, index: 2}}, " +
			"targets: [{select: {kind: ConfigMap, name: settings}, fieldPaths: [data.k]}]}]",
		"[{source: {kind: Function, name: orders}, targets: [{select: {kind: ConfigMap, name: settings}, " +
			"fieldPaths: [data.k]}]}]",
	},
	"commonAnnotations": {"", "", "{note: 'a: b'}"},
	"sortOptions":       {"", "", "", "", "", "", "", "{order: fifo}"},
}

func jsonPatch(target, path, value string) string {
	return fmt.Sprintf(`[{target: %s, patch: '[{"op": "add", "path": %q, "value": %s}]'}]`, target, path, value)
}

var drawnFiles = files{
	"route.yaml": "{apiVersion: fission.io/v1, kind: HTTPTrigger, metadata: {name: by-hand}, spec: " +
		"{relativeurl: /hand, methods: [GET], functionref: {type: name, name: billing}}}",
	"app.yaml": "{apiVersion: apps/v1, kind: Deployment, metadata: {name: app}, spec: {template: {spec: " +
		"{containers: [{name: c, image: web, envFrom: [{secretRef: {name: db}}]}]}}}}",
	"late.yaml": "{apiVersion: zz.example.com/v1, kind: Function, metadata: {name: orders}}",
}

func drawLevel(t *rapid.T, tree files, dir string, resources ...string) {
	for _, name := range slices.Sorted(maps.Keys(drawnFiles)) {
		if rapid.IntRange(0, 5).Draw(t, name) == 5 {
			tree[dir+"/"+name], resources = drawnFiles[name], append(resources, name)
		}
	}
	tree[dir+"/kustomization.yaml"] += "resources: [" + strings.Join(resources, ", ") + "]\n"
	for _, field := range slices.Sorted(maps.Keys(drawnFields)) {
		if value := rapid.SampledFrom(drawnFields[field]).Draw(t, field); value != "" {
			tree[dir+"/kustomization.yaml"] += field + ": " + value + "\n"
		}
	}
}

// drawTree returns a project whose kustomization is in top.
func drawTree(t *rapid.T) files {
	one := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "config") }
	settings := func() string {
		return one("", "secrets: [db], configMaps: [settings],", "env: {A: b},", "naming: stable,",
			"labels: {team: own},",
			"env: {A: {secretKeyRef: {name: db, key: k}}},")
	}
	tree := files{
		"base/src/main.py": testkit.Noise(1, 3000),
		"base/fission.yaml": testkit.Config(fmt.Sprintf(drawnFunctions, one("", "env: {TZ: UTC}"), settings(),
			one("", "{http: {path: /orders}},"),
			one(settings(), "executor: newdeploy, naming: stable,"), settings(),
			one("", "", "namespace: shop", "deployer: argocd"))),
		"base/kustomization.yaml": generator + component + "secretGenerator: [{name: db, literals: [k=v]}]\n" +
			"configMapGenerator: [{name: settings, literals: [k=v]}]\n",
		"extra/kustomization.yaml": "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, namePrefix: c-}",
	}
	drawLevel(t, tree, "base")
	switch rapid.IntRange(0, 4).Draw(t, "shape") {
	case 0:
		tree["top/kustomization.yaml"] = "components: [../extra]\n"
	case 1: // one base twice
		drawLevel(t, tree, "one", "../base")
		tree["two/kustomization.yaml"] = "{resources: [../base], namespace: " + one("two",
			"shop") + ", namePrefix: two-}"
		tree["top/kustomization.yaml"] = "resources: [../one, ../two]"
		return tree
	case 2:
		tree["top/kustomization.yaml"] = "transformers: [fission.yaml]\n"
		tree["top/fission.yaml"] = testkit.Config(" {from: ../base/fission.yaml, overlay: prod}")
	}
	drawLevel(t, tree, "top", "../base")
	return tree
}

func TestRenderPrintsWhatKustomizeDoes(t *testing.T) {
	t.Parallel()
	compared := 0
	rapid.Check(t, func(rt *rapid.T) {
		repo := kustomized(t, drawTree(rt))
		want := in{Dir: repo}.Try(t, testkit.KustomizeBuild("top")...)
		result, err := render.Path(t.Context(), filepath.Join(repo, "top"), render.Options{Root: repo, Unfolded: true})
		if want.Code != 0 {
			require.Error(rt, err, want.Stderr)
			return
		}
		if err != nil { // only for what is wrong with kustomize's own result, which kustomize does not check
			require.Error(rt, fission.Validator{}.Validate(testkit.Parse(t, want.Stdout)).Err(), "%v", err)
			return
		}
		var got strings.Builder
		require.NoError(rt, result.WriteYAML(&got, result.Objects))
		require.Equal(rt, want.Stdout, got.String())
		compared++
	})
	assert.Greater(t, compared, 50, "most kustomizations must build")
}

func TestAPatchOnManyFunctionsGivesWhatKustomizeDoes(t *testing.T) {
	t.Parallel()
	spec := "\n  environments: [{name: e, image: i}]\n  packages: [{name: shared, environment: e, deployment: {dir: src}}]\n  functions:"
	for i := range 70 {
		code := []string{"package: shared", "environment: e, deployment: {dir: src}, env: {A: a}"}[i%2]
		spec += fmt.Sprintf("\n  - {name: f%dx, %s, secrets: [db], triggers: [{http: {path: /%[1]d}}]}", i, code)
	}
	repo := kustomized(t, files{
		"base/fission.yaml": testkit.Config(spec), "base/src/main.py": "x", "base/late.yaml": drawnFiles["late.yaml"],
		"base/route.yaml": strings.Replace(drawnFiles["route.yaml"], "billing", "f3x", 1),
		"base/kustomization.yaml": generator + component + "resources: [route.yaml, late.yaml]\nnamePrefix: p-\n" +
			"secretGenerator: [{name: db, literals: [k=v]}]\npatches: " + jsonPatch(`{kind: Function, group: fission.io}`, "/spec/idletimeout", `9`),
	})
	assert.Len(t, build(t, repo, "base").OfKind(fission.Function), 70) // which compares the two
}
