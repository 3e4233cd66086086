package pipeline_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/project/promote"
	"github.com/fission-krm/fission-krm/internal/render/pipeline"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

func promoteTo(t *testing.T, dir, from, to string) error {
	t.Helper()
	generators, err := pipeline.Open(filepath.Join(dir, "fission.yaml"))
	require.NoError(t, err)
	p, err := promote.Plan(t.Context(), generators[0], promote.Options{From: from, To: to, Force: true})
	if err == nil {
		require.NoError(t, os.WriteFile(p.Path, p.Content, 0o644))
	}
	return err
}

func TestGoldenLockEqualsUnlockedAndStaysPut(t *testing.T) {
	dir := testkit.Repo(t, testkit.Read(t, "testdata/everything"))
	inProd := pipeline.Options{Overlay: "prod"}
	want := render(t, dir, inProd)
	config := strings.Replace(testkit.Read(t, dir)["fission.yaml"], "    prod:\n", `    dev: {namespace: dev, functions: {"*": {env: {DEV: "1"}, naming: hashed}}}
    staging: {lock: staging.lock.yaml}
    prod:
      lock: prod.lock.yaml
`, 1)
	testkit.Write(t, dir, files{"fission.yaml": config})
	_, err := try(t, dir, inProd, "")
	require.ErrorContains(t, err,
		"prod.lock.yaml does not exist; write it with `fission-krm promote --from OVERLAY --to prod`")

	require.NoError(t, promoteTo(t, dir, "dev", "staging"))
	testkit.Golden(t, "testdata/everything.lock.golden", testkit.Read(t, dir)["staging.lock.yaml"])
	testkit.Write(t, dir, files{"src/orders/main.py": "not yet released"})
	require.NoError(t, promoteTo(t, dir, "staging", "prod"))
	locked := render(t, dir, inProd)
	assert.Equal(t, want.Canonical(), locked.Canonical(), "nothing of dev's overlay or of the later edit comes along")

	require.NoError(t, os.RemoveAll(filepath.Join(dir, "src")))
	require.NoError(t,
		os.Rename(filepath.Join(dir, "functions/Ping_Pong.py"), filepath.Join(dir, "functions/other.py")))
	testkit.Write(t, dir, files{"fission.yaml": strings.NewReplacer("main.main", "main.other", "python-builder",
		"new-builder", "port: 8080", "port: 1").Replace(config)})
	assert.Equal(t, locked.yaml, render(t, dir, inProd).yaml)

	testkit.Write(t, dir, files{"fission.yaml": strings.NewReplacer("maxScale: 20", "maxScale: 30", "postgres://prod",
		"postgres://new").Replace(config)})
	tuned := render(t, dir, inProd)
	assert.Equal(t, "30", field(tuned.Get(t, fission.Function, "orders"), maxScale))
	assert.Equal(t, "postgres://new", tuned.Variables(t, "orders")["DB_CONNECTION"])
	assert.Equal(t, locked.OfKind(fission.Package).Canonical(), tuned.OfKind(fission.Package).Canonical())
}

func TestPromoteRefuses(t *testing.T) {
	spec := twoFunctions + "\n  overlays: {dev: {}, open: {}, locked: {lock: l.yaml}, wrong: {lock: w.yaml, " +
		"functions: {b: {minScale: 1}}}}"
	for _, tc := range [][3]string{
		{"dev", "open", "has no lock to write"}, {"dev", "lockd", `did you mean "locked"?`},
		{"locked", "locked", "to itself"},
		{"locked", "wrong", "l.yaml does not exist"}, {"dev", "wrong", "minScale has no effect"},
	} {
		assert.ErrorContains(t, promoteTo(t, project(t, spec), tc[0], tc[1]), tc[2])
	}
}

func TestOverlayMayBeAheadOfItsLock(t *testing.T) {
	overlays := "\n  overlay: prod\n  overlays: {dev: {}, prod: {lock: l.yaml, functions: {%s: {maxScale: 2}}}}"
	dir := project(t, twoFunctions+strings.Replace(overlays, "%s", "a", 1))
	require.NoError(t, promoteTo(t, dir, "dev", "prod"))
	testkit.Write(t, dir, files{"fission.yaml": testkit.Config(twoFunctions + "\n  - {name: new, package: b}" +
		strings.Replace(overlays, "%s", "new", 1))})
	assert.Contains(t, render(t, dir).result.Diagnostics.Error(), `"new" is not in the lock yet`)
	testkit.Write(t, dir, files{
		"fission.yaml": testkit.Config(twoFunctions + strings.Replace(overlays, "%s", "typo", 1)),
	})
	assert.ErrorContains(t, failure(t, dir), `"typo" matches no function`)
}

func TestLockedFunctionKeepsItsSettingsThroughARename(t *testing.T) {
	for kind, declare := range map[string]string{
		"by name": "{name: NAME, deployment: {dir: src/a}}", "by each": "{each: NAME.py, deployment: {dir: src/a}}",
	} {
		dir := project(t, " {}", files{"old.py": "", "new.py": ""})
		configure := func(name, settings string) {
			entry := strings.Replace(declare, "NAME", name, 1)
			testkit.Write(t, dir, files{"fission.yaml": testkit.Config(python + "\n  - " + entry + "\n  overlay: " +
				"prod\n  overlays: {dev: {}, prod: {lock: l.yaml, functions: {" + settings + "}}}")})
		}
		configure("old", "old: {maxScale: 9}")
		require.NoError(t, promoteTo(t, dir, "dev", "prod"))
		want := render(t, dir).yaml

		configure("old", "")
		render(t, dir) // a function that is still declared may lose its settings
		for _, settings := range []string{"new: {maxScale: 9}", ""} {
			configure("new", settings)
			require.ErrorContains(t, failure(t, dir),
				`Function old is no longer declared, but is deployed until the next promote, and would lose this overlay's settings; keep them under "old"`, kind)
		}
		configure("new", "old: {maxScale: 9}, new: {maxScale: 9}")
		assert.Equal(t, want, render(t, dir).yaml, kind)
		require.ErrorContains(t, promoteTo(t, dir, "dev", "prod"), "remove the key if this release drops it")
		configure("new", "new: {maxScale: 9}")
		require.NoError(t, promoteTo(t, dir, "dev", "prod"), kind)
	}
}

func TestLockBelongsToItsGenerator(t *testing.T) {
	config := testkit.Config(twoFunctions + "\n  overlay: prod\n  overlays: {dev: {}, prod: {lock: l.yaml}}")
	renamed := func(config string) string { return strings.Replace(config, "name: shop", "name: shop-admin", 1) }
	dir := project(t, "", files{"base.yaml": config, "fission.yaml": renamed(testkit.Config(" {from: base.yaml}"))})
	require.NoError(t, promoteTo(t, dir, "dev", "prod"))
	render(t, dir)
	testkit.Write(t, dir, files{"fission.yaml": config})
	render(t, dir)
	testkit.Write(t, dir, files{"fission.yaml": renamed(config)})
	assert.ErrorContains(t, failure(t, dir), `l.yaml is the lock of the generator "shop"`)
}

func TestPromoteWarnsOfEnvFiles(t *testing.T) {
	dir := project(t, python+"\n  - {name: f, deployment: {dir: src/a}, envFile: own.env}\n  overlays: {dev: {}, "+
		"prod: {lock: l.yaml, functions: {f: {envFile: prod.env}}}}",
		files{"own.env": "A=shared", "prod.env": "B=only-in-prod"})
	generators, err := pipeline.Open(filepath.Join(dir, "fission.yaml"))
	require.NoError(t, err)
	p, err := promote.Plan(t.Context(), generators[0], promote.Options{From: "dev", To: "prod", Force: true})
	require.NoError(t, err)
	assert.Contains(t, p.Diagnostics.Error(), "spec.functions[0].envFile: the lock holds this file's values")
	assert.Equal(t, 1, strings.Count(p.Diagnostics.Error(), "the lock holds"))
	assert.NotContains(t, string(p.Content), "only-in-prod")
}

func TestLockIgnoresWhatBecomesOfOtherFunctions(t *testing.T) {
	dir := project(t, "\n  overlay: prod\n  overlays: {dev: {specs: {dir: specs}}, prod: {lock: l.yaml, "+
		"functions: {new: {maxScale: 3}}}}",
		files{"specs/old.yaml": specOf("old", "include: [src/a]"), "specs/new.yaml": specOf("new", "include: [src/b]")})
	config := testkit.Read(t, dir)["fission.yaml"]
	testkit.Write(t, dir, files{
		"fission.yaml": strings.Replace(config, "new: {maxScale: 3}", "", 1), "specs/.specignore": "new.yaml",
	})
	require.NoError(t, promoteTo(t, dir, "dev", "prod"))
	want := render(t, dir)
	assert.Empty(t, want.result.Diagnostics)
	testkit.Write(t, dir, files{"fission.yaml": config, "specs/.specignore": "old.yaml"})
	assert.Equal(t, want.yaml, render(t, dir).yaml)
}

func TestLockWithAnotherLiteralIsRefused(t *testing.T) {
	dir := project(t, twoFunctions+"\n  overlay: prod\n  overlays: {dev: {}, prod: {lock: l.yaml}}")
	require.NoError(t, promoteTo(t, dir, "dev", "prod"))
	lock := testkit.Read(t, dir)["l.yaml"]
	literals := regexp.MustCompile(`literal: .*`).FindAllString(lock, -1)
	testkit.Write(t, dir, files{"l.yaml": strings.Replace(lock, literals[0], literals[1], 1)})
	assert.ErrorContains(t, failure(t, dir), "is not the one that was promoted; restore the lock from Git")
}
