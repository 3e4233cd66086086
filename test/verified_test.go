package test

import (
	"archive/zip"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/fission"
	promotion "github.com/fission-krm/fission-krm/internal/project/promote"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// This file has what follows a verified promotion, which needs no cluster. `make stack` has the rest.

const (
	withABuild = `
  overlay: prod
  environments: [{name: python, image: "env:1", builder: "builder:1"}]
  functions: [{name: a, environment: python, source: {dir: src}, env: {A: x}, triggers: [{http: {path: /a}}]}]
  overlays: {dev: {}, prod: {lock: prod.yaml, promotion: {soak: 30m}}}`
	pinned = "env:1@sha256:1111111111111111111111111111111111111111111111111111111111111111"
)

// promoteBuild writes prod's lock as if dev's cluster had made a build.
func promoteBuild(t *testing.T, dir, build string) error {
	t.Helper()
	generators, err := pipeline.Open(filepath.Join(dir, "fission.yaml"))
	require.NoError(t, err)
	p, err := promotion.Plan(t.Context(), generators[0], promotion.Options{
		From: "dev", To: "prod", Scratch: t.TempDir(),
		Verify: func(context.Context, promotion.Subject) (promotion.Run, error) {
			return promotion.Run{
				Verification: config.Verification{
					Namespace: "dev", Revision: 4, ServedSince: "2027-01-01T12:00:00Z", Soak: "30m",
					Verdict: "0 of 90 requests failed", Build: "sha256:0123456789abcdef", Image: pinned,
				},
				Recipe: model.Recipe{Builder: "builder:1", Command: "build"}, RenderedImage: "env:1",
				Download: func(_ context.Context, file string) error { return os.WriteFile(file, []byte(build), 0o600) },
			}, nil
		},
	})
	if err == nil {
		_, err = promotion.WriteLock(t.Context(), generators[0].Root, p)
	}
	return err
}

func TestGoldenVerifiedLock(t *testing.T) {
	t.Parallel()
	project := in{Dir: testkit.Repo(t, files{"fission.yaml": testkit.Config(withABuild), "src/main.py": "a"})}
	require.NoError(t, promoteBuild(t, project.Dir, "a build"))
	lock := testkit.Read(t, project.Dir)["prod.yaml"]
	testkit.Golden(t, testkit.Checkout("testdata", "verified", "prod.yaml"), lock)
	testkit.Golden(t, testkit.Checkout("testdata", "verified", "rendered.yaml"), project.Run(t, ours("render")...))

	against := project.Try(t, ours("diff", "--against=overlay:dev")...).Stdout
	assert.Contains(t, against, "the same source, from a build of its own to build 0123456789")
	assert.NotContains(t, against, "main.py")

	project.Env = []string{"KUBECONFIG=" + os.DevNull}
	assert.Contains(t, project.Try(t, strings.Fields(promote)...).Stderr, "is verified in the cluster of dev")
	assert.Contains(t, project.Try(t, strings.Fields(promote+" --no-verify")...).Stderr, "is up to date")
	testkit.Write(t, project.Dir, files{"src/main.py": "an edit"})
	unverified := project.Try(t, strings.Fields(promote+" --no-verify")...)
	assert.Regexp(t, "^update +a +changes code.*; not verified\n$", unverified.Stdout)
	assert.Equal(t, "info: prod will build a again; --verify takes the build that ran in dev\nwrote prod.yaml\n",
		unverified.Stderr)
	assert.Regexp(t, "verification:\n +skipped: true\n    [a-z]", testkit.Read(t, project.Dir)["prod.yaml"])

	testkit.Write(t, project.Dir, files{"prod.yaml": strings.Replace(lock, "revision: 4", "revision: 5", 1)})
	assert.Contains(t, project.Try(t, ours("render")...).Stderr, "is not as it was promoted")
}

func TestWhereABuildGoes(t *testing.T) {
	t.Parallel()
	const url, store = "url: {base: 'https://example.com/fn'}", "store: {}"
	for _, row := range []struct {
		delivery string
		size     int
		want     string
	}{
		{"", fission.MaxLiteral, "literal: "},
		{"", fission.MaxLiteral + 1, "the build of a has 256"},
		{store, fission.MaxPortableLiteral, "literal: "},
		{store, fission.MaxPortableLiteral + 1, "url: http://store.fission-krm.svc/"},
		{store + ", " + url, fission.MaxLiteral, "url: https://example.com/fn/a-"},
		{"mode: store", 1, "url: http://store.fission-krm.svc/"},
		{"oci: {repository: example.com/fn}", fission.MaxLiteral + 1, "give the overlay `delivery: {store: {}}`"},
	} {
		spec := strings.Replace(withABuild, "lock: prod.yaml", "lock: prod.yaml, delivery: {"+row.delivery+"}", 1)
		dir := testkit.Repo(t, files{"fission.yaml": testkit.Config(spec), "src/main.py": "a"})
		if err := promoteBuild(t, dir, strings.Repeat("x", row.size)); err != nil {
			assert.ErrorContains(t, err, row.want, row)
		} else {
			assert.Contains(t, testkit.Read(t, dir)["prod.yaml"], row.want, row)
		}
	}
}

// What a source leaves out is in a build all the same.
func TestTheGuardSeesAllOfABuild(t *testing.T) {
	t.Parallel()
	const variable, token = "PASSWORD=hunter2hunter2\n", "ghp_0123456789abcdefghijklmn"
	for name, content := range map[string]string{
		".venv/.env": variable, ".idea/prod.env": variable,
		"lib/.git/config":               "[remote \"origin\"]\n\turl = https://ci:" + token + "@example.com/lib\n",
		".git/logs/HEAD":                "clone: from https://" + token + "@example.com/lib\n",
		"a-1.dist-info/direct_url.json": `{"url": "https://ci:` + token + `@example.com/a.zip"}`,
		"open/.git/config":              "[remote \"origin\"]\n\turl = https://git@example.com/lib\n",
	} {
		dir := testkit.Repo(t, files{"fission.yaml": testkit.Config(withABuild), "src/main.py": "a"})
		var build strings.Builder
		w := zip.NewWriter(&build)
		member, err := w.Create(name)
		require.NoError(t, err)
		_, err = member.Write([]byte(content))
		require.NoError(t, errors.Join(err, w.Close()))
		if err := promoteBuild(t, dir, build.String()); strings.HasPrefix(name, "open/") {
			assert.NoError(t, err)
		} else {
			assert.ErrorContains(t, err, name+" in the build of a looks like")
			assert.NoFileExists(t, dir+"/prod.yaml")
		}
	}
}

func TestAKustomizationCannotChangeWhatHasRun(t *testing.T) {
	t.Parallel()
	for _, transformers := range []string{"", "transformers: [rollout.yaml]\n"} {
		kustomizedWith := func(changes string) string {
			dir := kustomized(t, files{
				"base/fission.yaml": testkit.Config(withABuild), "top/rollout.yaml": testkit.RolloutTransformer,
				"top/kustomization.yaml": "resources: [../base]\n" + transformers + changes,
			})
			require.NoError(t, promoteBuild(t, dir+"/base", "a build"))
			return dir
		}
		assert.Equal(t, pinned, field(build(t, kustomizedWith("namePrefix: eu-"), "top").Get(t, fission.Environment,
			"python"),
			"spec.runtime.image"))
		for changes, want := range map[string]string{
			"images: [{name: env, newTag: '2'}]": `this overlay would run it on "env:2"`,
			`patches: [{target: {kind: Package}, patch: '[{"op": "add", "path": "/spec/buildcmd", "value": "make"}]'}]`: `with the command "make"`,
		} {
			project := in{Dir: kustomizedWith(changes)}
			assert.Contains(t, project.Try(t, ours("render", "top")...).Stderr, want)
			assert.NotZero(t, project.Try(t, testkit.KustomizeBuild("top")...).Code, changes)
		}
		if transformers != "" { // the same tag again, which makes kustomize drop the digest
			all := unfolded(t, in{Dir: kustomizedWith("images: [{name: env, newTag: '1'}]")}.Run(t, testkit.KustomizeBuild("top")...))
			for _, env := range all.OfKind(fission.Environment) {
				assert.Equal(t, pinned, field(env, "spec.runtime.image"), env.Name())
			}
			build(t, kustomizedWith("images: [{name: env, newTag: '1'}]"), "top")
		}
	}
}

func TestPromotionSettingsThatCouldNotTakeEffect(t *testing.T) {
	t.Parallel()
	project := in{Dir: testkit.Repo(t, files{"src/main.py": "a"})}
	for _, row := range []struct{ overlays, flags, want string }{
		{"dev: {promotion: {verify: true}}, prod: {lock: prod.yaml}", "", "is for an overlay that is promoted to"},
		{"dev: {}, prod: {lock: prod.yaml}", "--from-path=.", "add --verify"},
		{"dev: {}, prod: {lock: prod.yaml}", "--verify --no-verify", "does not go with"},
		{"dev: {context: a}, prod: {lock: prod.yaml, context: b}", "--verify --context=c", `is for the kube context "b"`},
	} {
		spec, _, _ := strings.Cut(withABuild, "overlays:")
		testkit.Write(t, project.Dir, files{"fission.yaml": testkit.Config(spec + "overlays: {" + row.overlays + "}")})
		assert.Contains(t, project.Try(t, strings.Fields(promote+" "+row.flags)...).Stderr, row.want)
	}
}
