package pipeline_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/project/promote"
	"github.com/fission-krm/fission-krm/internal/render/pipeline"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// tree is a working tree in which a and b share a Package, and all three share an Environment.
type tree struct{ shared, own, image, builder int }

func (w tree) config() string {
	return testkit.Config(fmt.Sprintf(`
  defaults: {environment: python}
  environments: [{name: python, image: "i:%d", builder: "b:%d"}]
  packages: [{name: lib, source: {files: {code: "%d"}}}]
  functions:
  - {name: a, package: lib, triggers: [{http: {path: /a}}, {cron: "@daily"}]}
  - {name: b, package: lib, env: {B: b}, triggers: [{http: {path: /b}}]}
  - {name: c, source: {files: {code: "%d"}}, triggers: [{http: {path: /c}}]}
  overlays: {dev: {}, prod: {lock: prod.yaml}}`, w.image, w.builder, w.shared, w.own))
}

// runs describes what a function of this tree runs on.
func (w tree) runs(function string) string {
	code := w.shared
	if function == "c" {
		code = w.own
	}
	return fmt.Sprintf("%d built by b:%d on i:%d", code, w.builder, w.image)
}

// shares returns what a trigger's requests reach, with the percentage for each.
func shares(t *testing.T, objects testkit.Objects, trigger fission.Object) map[string]int {
	t.Helper()
	follow := func(from fission.Object, kind fission.Kind) fission.Object {
		referred := fission.Referred(objects.OfKind(kind), []fission.Object{from})
		require.Len(t, referred, 1)
		return referred[0]
	}
	all := map[string]int{}
	for _, fn := range fission.Referred(objects.OfKind(fission.Function), []fission.Object{trigger}) {
		pkg, weight := follow(fn, fission.Package), 100
		if weights := node.Get(trigger.Spec(), "functionref", "functionweights"); weights != nil {
			weight = node.Number(weights, fn.Name())
		}
		if pkg.Build() != "" {
			all[fmt.Sprintf("%s on %s", testkit.Literal(t, pkg),
				field(follow(fn, fission.Environment), "spec.runtime.image"))] += weight
			continue
		}
		code, _ := testkit.Unzip(t, testkit.Literal(t, pkg))
		all[fmt.Sprintf("%s built by %s on %s", code["code"], field(follow(pkg, fission.Environment),
			"spec.builder.image"),
			field(follow(fn, fission.Environment), "spec.runtime.image"))] += weight
	}
	return all
}

// TestAnySequenceOfPromotions holds the lock against a model that knows only what each function should run.
func TestAnySequenceOfPromotions(t *testing.T) {
	type state struct {
		main, canary string
		weight       int
	}
	dir, names := project(t, " {}"), []string{"a", "b", "c"}
	rapid.Check(t, func(r *rapid.T) {
		require.NoError(r, os.RemoveAll(filepath.Join(dir, "prod.yaml")))
		model := map[string]state{}
		for step := range rapid.IntRange(2, 6).Draw(r, "steps") {
			few := rapid.IntRange(0, 1)
			w := tree{few.Draw(r, "shared"), few.Draw(r, "own"), rapid.IntRange(0, 2).Draw(r, "image"),
				few.Draw(r, "builder")}
			opts := promote.Options{From: "dev", To: "prod", Weight: new(100)}
			if step > 0 {
				opts.Weight = new(rapid.SampledFrom([]int{0, 10, 50, 100, 100}).Draw(r, "weight"))
				opts.Only = rapid.SliceOfNDistinct(rapid.SampledFrom(names), 0, 2, rapid.ID).Draw(r, "only")
			}
			testkit.Write(t, dir, files{"fission.yaml": w.config()})
			generators, err := pipeline.Open(filepath.Join(dir, "fission.yaml"))
			require.NoError(r, err)
			p, err := promote.Plan(t.Context(), generators[0], opts)
			require.NoError(r, err)
			require.NoError(r, os.WriteFile(p.Path, p.Content, 0o644))
			again, _ := pipeline.Open(filepath.Join(dir, "fission.yaml"))
			repeated, err := promote.Plan(t.Context(), again[0], opts)
			require.NoError(r, err)
			require.Empty(r, repeated.Changes)
			require.Equal(r, string(p.Content), string(repeated.Content), "a second promote changes nothing")

			objects := render(t, dir, pipeline.Options{Overlay: "prod"}).Objects
			for _, name := range names {
				switch now := model[name]; {
				case len(opts.Only) > 0 && !slices.Contains(opts.Only, name):
				case *opts.Weight == 100:
					model[name] = state{main: w.runs(name)}
				case *opts.Weight == 0 || now.main == w.runs(name):
					model[name] = state{main: now.main}
				default:
					model[name] = state{now.main, w.runs(name), *opts.Weight}
				}
				want := map[string]int{model[name].main: 100 - model[name].weight}
				if model[name].weight > 0 {
					want[model[name].canary] = model[name].weight
				}
				require.Equal(r, want, shares(t, objects, objects.Get(t, fission.HTTPTrigger, name)), name)
			}
			require.Equal(r, map[string]int{model["a"].main: 100}, shares(t, objects,
				objects.Get(t, fission.TimeTrigger, "a")))
		}
	})
}
