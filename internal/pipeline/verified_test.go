package pipeline_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/fission-krm/fission-krm/internal/config"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/pipeline"
	"github.com/fission-krm/fission-krm/internal/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/promote"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// seen is what dev's cluster says of one function.
type seen struct {
	build, digest int
	isRefused     bool
}

// ran describes a function that runs what dev has run.
func (w tree) ran(function string, s seen) string {
	return fmt.Sprintf("build %d of %s@%d", s.build, w.runs(function), s.digest)
}

func (w tree) verify(dev map[string]seen) func(context.Context, promote.Subject) (promote.Run, error) {
	return func(_ context.Context, subject promote.Subject) (promote.Run, error) {
		s, image := dev[subject.Name], fmt.Sprint("i:", w.image)
		if s.isRefused {
			return promote.Run{}, &promote.Refusal{Reason: "it has failed"}
		}
		build, _, _ := strings.Cut(w.ran(subject.Name, s), " on ")
		return promote.Run{
			Verification: config.Verification{Revision: 1, Build: build, Image: fmt.Sprint(image, "@", s.digest)},
			Recipe:       model.Recipe{Builder: fmt.Sprint("b:", w.builder), Command: "build", Runtime: image},
			Download:     func(_ context.Context, file string) error { return os.WriteFile(file, []byte(build), 0o600) },
		}, nil
	}
}

func planFromDev(t *testing.T, dir string, opts promote.Options) (*promote.Promotion, error) {
	t.Helper()
	generators, err := pipeline.Open(filepath.Join(dir, "fission.yaml"))
	require.NoError(t, err)
	opts.From, opts.To, opts.Scratch = "dev", "prod", dir
	return promote.Plan(t.Context(), generators[0], opts)
}

func TestATagThatHasMovedTouchesOnlyWhatHasRunOnIt(t *testing.T) {
	dir := testkit.Repo(t, files{"fission.yaml": tree{}.config()})
	promoted := func(dev map[string]seen) (changed, functions []string) {
		p, err := planFromDev(t, dir, promote.Options{Verify: tree{}.verify(dev)})
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(p.Path, p.Content, 0o644))
		for _, c := range p.Changes {
			changed = append(changed, c.Subject)
		}
		return changed, render(t, dir, pipeline.Options{Overlay: "prod"}).OfKind(fission.Function).Names()
	}
	_, before := promoted(nil)
	changed, after := promoted(map[string]seen{"a": {digest: 1}})
	require.Equal(t, []string{"a"}, changed)
	require.NotEqual(t, before[0], after[0])
	require.Equal(t, before[1:], after[1:])
	changed, after = promoted(map[string]seen{"a": {digest: 1}, "b": {digest: 1}, "c": {digest: 1}})
	require.Equal(t, []string{"b", "c", "a"}, changed, "a leaves its copy of the Environment")
	require.Equal(t, before[0], after[0])
}

// TestAnySequenceOfVerifiedPromotions holds the lock against a model that knows only what each function should run.
func TestAnySequenceOfVerifiedPromotions(t *testing.T) {
	type release struct{ source, runs string }
	type state struct {
		main, canary release
		weight       int
	}
	dir, names := project(t, " {}"), []string{"a", "b", "c"}
	rapid.Check(t, func(r *rapid.T) {
		require.NoError(r, os.RemoveAll(filepath.Join(dir, "prod.yaml")))
		want := map[string]state{}
		for step := range rapid.IntRange(2, 6).Draw(r, "steps") {
			rarely := rapid.SampledFrom([]int{0, 0, 0, 1})
			w := tree{rarely.Draw(r, "shared"), rarely.Draw(r, "own"), rarely.Draw(r, "image"), rarely.Draw(r, "builder")}
			testkit.Write(t, dir, files{"fission.yaml": w.config()})
			dev, opts := map[string]seen{}, promote.Options{Weight: new(100), SkipsVerifying: rarely.Draw(r, "skips") == 1}
			for _, name := range names {
				dev[name] = seen{rarely.Draw(r, "build"), rarely.Draw(r, "digest"), step > 0 && rarely.Draw(r, "refused") == 1}
			}
			if !opts.SkipsVerifying {
				opts.Verify = w.verify(dev)
			}
			if step > 0 {
				opts.Weight = new(rapid.SampledFrom([]int{10, 100, 100}).Draw(r, "weight"))
				opts.Only = rapid.SliceOfNDistinct(rapid.SampledFrom(names), 0, 2, rapid.ID).Draw(r, "only")
			}

			next, mayNotMove := map[string]state{}, false
			for _, name := range names {
				now, incoming := want[name], release{w.runs(name), w.ran(name, dev[name])}
				isVerifiedAs := func(old release) bool { return old.source == incoming.source && old.runs != old.source }
				switch {
				case len(opts.Only) > 0 && !slices.Contains(opts.Only, name):
					next[name] = now
					continue
				case (opts.SkipsVerifying || dev[name].isRefused) && isVerifiedAs(now.main):
					incoming = now.main
				case opts.SkipsVerifying && isVerifiedAs(now.canary):
					incoming = now.canary
				case opts.SkipsVerifying:
					incoming.runs = incoming.source
				case dev[name].isRefused:
					mayNotMove = true
				}
				if next[name] = (state{main: incoming}); *opts.Weight < 100 && now.main != incoming {
					next[name] = state{now.main, incoming, *opts.Weight}
				}
			}
			p, err := planFromDev(t, dir, opts)
			if mayNotMove {
				require.ErrorContains(r, err, "it has failed")
				continue
			}
			require.NoError(r, err)
			require.NoError(r, os.WriteFile(p.Path, p.Content, 0o644))
			r.Log(p.Changes, p.TrialLocks[p.Path].Spec.Index)
			repeated, err := planFromDev(t, dir, opts)
			require.NoError(r, err)
			require.Empty(r, repeated.Changes)
			require.Equal(r, string(p.Content), string(repeated.Content), "a second promote changes nothing")

			objects := render(t, dir, pipeline.Options{Overlay: "prod"}).Objects
			for _, name := range names {
				shared := map[string]int{next[name].main.runs: 100 - next[name].weight}
				if next[name].weight > 0 {
					shared[next[name].canary.runs] = next[name].weight
				}
				require.Equal(r, shared, shares(t, objects, objects.Get(t, fission.HTTPTrigger, name)), name)
			}
			want = next
		}
	})
}
