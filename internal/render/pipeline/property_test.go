package pipeline_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/pipeline"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// drawSpec returns a valid config with an overlay called o.
func drawSpec(t *rapid.T) string {
	one := func(label string, choices ...string) string { return rapid.SampledFrom(choices).Draw(t, label) }
	env := func() string {
		return one("env", "", "env: {A: a},", "env: {A: b, TZ: null},",
			"env: {B: {secretKeyRef: {name: s, key: k}}, A: null},")
	}
	var functions, patches []string
	for _, name := range rapid.SliceOfNDistinct(rapid.StringMatching(`f[a-b]{0,2}|f[a-z]{58,61}`), 1, 5,
		rapid.ID).Draw(t, "names") {
		code := one("code", "source: {dir: src/a},", "deployment: {dir: src/b},", "package: shared,")
		kind := one("kind", code, code+"naming: stable,", code+"executor: newdeploy,",
			code+"executor: newdeploy, naming: stable,", "executor: container, image: i,")
		own, patched := env(), env()
		if strings.Contains(kind, "newdeploy, naming") {
			own, patched = "", ""
		}
		triggers := one("triggers", "", "{watch: {type: pod}}", "{cron: '@daily'}, {http: {path: /"+name+"}}")
		functions = append(functions, fmt.Sprintf("{name: %s, %s %s triggers: [%s]}", name, kind, own, triggers))
		patches = append(patches, fmt.Sprintf("%s: {%s %s}", name, patched,
			one("patch", "", "maxScale: 3", "labels: {a: b}", "configMaps: [c]")))
	}
	return fmt.Sprintf(`
  defaults: {environment: e}
  environments: [{name: e, image: i, builder: b, %s}]
  packages: [{name: shared, source: {dir: src/b}}]
  functions: [%s]
  overlays: {o: {%s environments: {e: {%s}}, functions: {%s}}}`,
		one("environment", "", "env: {TZ: UTC}", "spec: {runtime: {podspec: {containers: [{name: e, env: [{name: A, "+
			"value: e}]}]}}}"), strings.Join(functions, ", "),
		one("namespace", "", "namespace: n,"), one("environment patch", "", "builder: b2", "image: i2",
			"env: {TZ: CET}"), strings.Join(patches, ", "))
}

// referencesOf is written from Fission's API, and not from the table that relinking goes by.
func referencesOf(o fission.Object) map[fission.Kind]string {
	environment := field(o, "spec.environment.name")
	switch o.Kind() {
	case fission.Environment, fission.ConfigMap:
		return nil
	case fission.Package:
		return map[fission.Kind]string{fission.Environment: environment}
	case fission.Function:
		if o.Executor() == fission.Container {
			return map[fission.Kind]string{fission.Function: field(o, "spec.podspec.containers.name")}
		}
		return map[fission.Kind]string{
			fission.Environment: environment, fission.Package: field(o, "spec.package.packageref.name"),
		}
	}
	return map[fission.Kind]string{fission.Function: field(o, "spec.functionref.name")}
}

func TestEveryReferenceResolvesAndTransformersAgree(t *testing.T) {
	dir := project(t, "")
	rapid.Check(t, func(rt *rapid.T) {
		testkit.Write(t, dir, files{"fission.yaml": testkit.Config(drawSpec(rt))})
		run := func(overlay, input string) outcome {
			out, err := try(t, dir, pipeline.Options{Overlay: overlay}, input)
			require.NoError(rt, err)
			return out
		}
		generated := run("o", "")
		for _, o := range generated.Objects {
			require.NoError(rt, fission.CheckName(o.Name()))
			for kind, name := range referencesOf(o) {
				require.Contains(rt, generated.Names(), string(kind)+"/"+name, "named by %s", o)
			}
		}
		transformed := run("o", run("", "").yaml)
		require.Equal(rt, generated.Canonical(), transformed.Canonical(), "a transformer gives what a generator does")
		require.Equal(rt, transformed.Canonical(), run("o", transformed.yaml).Canonical(),
			"a second run changes nothing")
	})
}
