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

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/project/promote"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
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
			Recipe:       model.Recipe{Builder: fmt.Sprint("b:", w.builder), Command: "build"}, RenderedImage: image,
			Download: func(_ context.Context, file string) error { return os.WriteFile(file, []byte(build), 0o600) },
		}, nil
	}
}

func TestATagThatHasMovedTouchesOnlyWhatHasRunOnIt(t *testing.T) {
	dir := testkit.Repo(t, files{"fission.yaml": tree{}.config()})
	promoted := func(dev map[string]seen) (changed, functions []string) {
		changes, err := promoteIn(t, dir, "dev", "prod", promote.Options{Verify: tree{}.verify(dev)})
		require.NoError(t, err)
		for _, c := range changes {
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

// promoteIn writes a lock in dir.
func promoteIn(t *testing.T, dir, from, to string, opts promote.Options) ([]promote.Change, error) {
	t.Helper()
	generators, err := pipeline.Open(filepath.Join(dir, "fission.yaml"))
	require.NoError(t, err)
	opts.From, opts.To, opts.Scratch = from, to, dir
	p, err := promote.Plan(t.Context(), generators[0], opts)
	if err != nil {
		return nil, err
	}
	return p.Changes, os.WriteFile(p.Path, p.Content, 0o644)
}

func edited(t *testing.T, dir string, pairs ...string) {
	t.Helper()
	testkit.Write(t, dir, files{"fission.yaml": strings.NewReplacer(pairs...).Replace(tree{}.config())})
}

func TestAHotfixThatIsOnlyAnotherBuildIsNotUndone(t *testing.T) {
	dir, verified := testkit.Repo(t, nil), promote.Options{Verify: tree{}.verify(nil), Commit: "c"}
	edited(t, dir, "dev: {}", "dev: {}, staging: {lock: staging.yaml}")
	_, err := promoteIn(t, dir, "dev", "staging", verified)
	require.NoError(t, err)
	_, err = promoteIn(t, dir, "dev", "prod", promote.Options{Commit: "c"})
	require.NoError(t, err)
	changes, err := promoteIn(t, dir, "staging", "prod", promote.Options{})
	require.NoError(t, err, "staging has a build of the source that prod has")
	require.Contains(t, changes[0].Detail, "not verified now, with build")
	verified.Verify, verified.Only, verified.Force = tree{}.verify(map[string]seen{"c": {build: 1}}), []string{"c"}, true
	_, err = promoteIn(t, dir, "dev", "prod", verified)
	require.NoError(t, err)
	_, err = promoteIn(t, dir, "staging", "prod", promote.Options{})
	require.ErrorContains(t, err, "c was promoted from dev")
}

func TestTheWaysOutOfAVerifiedLock(t *testing.T) {
	dir := testkit.Repo(t, nil)
	stable := []string{"{environment: python}", "{environment: python, executor: newdeploy, naming: stable}", " env: {B: b},", ""}
	edited(t, dir, stable...)
	_, err := promoteIn(t, dir, "dev", "prod", promote.Options{Verify: tree{}.verify(map[string]seen{"c": {digest: 1}})})
	require.ErrorContains(t, err, "it was verified on i:0@1 and they on i:0@0, so `retry` the older")
	_, err = promoteIn(t, dir, "dev", "prod", promote.Options{Verify: tree{}.verify(nil)})
	require.NoError(t, err)
	for i, only := range [][]string{nil, {"c"}} {
		edited(t, dir, append(stable, `{name: c, source: {files: {code: "0"}}`, fmt.Sprintf(`{name: c, source: {files: {code: fix%d}}`, i))...)
		changes, err := promoteIn(t, dir, "dev", "prod", promote.Options{SkipsVerifying: true, Only: only})
		require.NoError(t, err)
		require.Equal(t, []promote.Change{{Action: "update", Subject: "c", Detail: "changes code; not verified"}}, changes)
	}

	edited(t, dir, append(stable, "lock: prod.yaml", "lock: prod.yaml, environments: {python: {image: other}}")...)
	_, err = promoteIn(t, dir, "dev", "prod", promote.Options{SkipsVerifying: true})
	require.ErrorContains(t, err, "with --no-verify --force")
	_, err = promoteIn(t, dir, "dev", "prod", promote.Options{SkipsVerifying: true, Force: true})
	require.NoError(t, err)
	require.Equal(t, "other", field(render(t, dir, pipeline.Options{Overlay: "prod"}).Get(t, fission.Environment, "python"), "spec.runtime.image"))
}

func TestOnlyTheImageThatRanIsPromoted(t *testing.T) {
	const container, external = "functions: [{name: f, executor: container, image: 'app:1', port: 80}]",
		"environments: [{name: e, external: true, image: 'app:1'}]\n  functions: [{name: f, environment: e, deployment: {files: {a: a}}}]"
	for _, row := range []struct{ spec, inDev, prod, want string }{
		{container, "app:1", "", "image: app:1@sha256:a"},
		{container, "app:2", "", `would run it on "app:1"`},
		{container, "app:2", "functions: {f: {image: 'app:2'}}", "image: app:2@sha256:a"},
		{container, "app:1", "functions: {f: {image: 'mirror/app@sha256:a'}}", "image: mirror/app@sha256:a"},
		{external, "", "", "kind: Function"},
		{external, "", "environments: {e: {image: 'app:2'}}", `would run it on "app:2"`},
		{external, "app:2", "", `would run it on "app:1"`},
		{external, "app:2", "environments: {e: {image: 'app:2'}}", "image: app:2\n"},
	} {
		dir := project(t, "\n  "+row.spec+"\n  overlays: {dev: {}, prod: {lock: prod.yaml, "+row.prod+"}}")
		_, err := promoteIn(t, dir, "dev", "prod", promote.Options{Verify: func(context.Context, promote.Subject) (promote.Run, error) {
			return promote.Run{Verification: config.Verification{Image: row.inDev + "@sha256:a"}, RenderedImage: row.inDev}, nil
		}})
		if strings.HasPrefix(row.want, "would") {
			require.ErrorContains(t, err, row.want, row)
			continue
		}
		require.NoError(t, err, row)
		require.Contains(t, render(t, dir, pipeline.Options{Overlay: "prod"}).yaml, row.want, row)
	}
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
			_, err := promoteIn(t, dir, "dev", "prod", opts)
			if mayNotMove {
				require.ErrorContains(r, err, "it has failed")
				continue
			}
			require.NoError(r, err)
			lock, _ := os.ReadFile(filepath.Join(dir, "prod.yaml"))
			changes, err := promoteIn(t, dir, "dev", "prod", opts)
			require.NoError(r, err)
			require.Empty(r, changes)
			repeated, _ := os.ReadFile(filepath.Join(dir, "prod.yaml"))
			require.Equal(r, string(lock), string(repeated), "a second promote changes nothing")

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
