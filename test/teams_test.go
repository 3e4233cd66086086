package test

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

const commitAll = "git add -A; git -c user.name=test -c user.email=test@example.com commit -qm change; "

func TestDiffAgainstGitLeavesTheRepositoryAlone(t *testing.T) {
	t.Parallel()
	library := in{Dir: t.TempDir()}
	library.Run(t, "sh", "-ec", "git init -q; echo old > util.py; "+commitAll)
	repo := in{Dir: t.TempDir()}
	repo.Run(t, "sh", "-ec", "git init -q; mkdir shop; echo x > shop/README; "+commitAll+"git tag empty")
	testkit.Write(t, repo.Dir, files{
		"shop/fission.yaml": testkit.Config(simple), "shop/src/main.py": "old\n", "shop/src/tests.py": "$Format:%H$",
		".gitattributes": "tests.py export-ignore export-subst\n",
	})
	repo.Run(t, "sh", "-ec", "git -c protocol.file.allow=always submodule add -q "+library.Dir+" shop/src/library; "+
		commitAll)
	assert.Equal(t, "no changes\n", repo.Run(t, "fission-krm", "diff", "shop", "--against=git:HEAD"))

	repo.Run(t, "sh", "-ec", "echo staged > shop/src/main.py; git add -A; echo new > shop/src/main.py")
	before := testkit.Read(t, repo.Dir)
	index, err := os.ReadFile(repo.Dir + "/.git/index")
	require.NoError(t, err)
	scratch := t.TempDir()
	out := in{Dir: repo.Dir + "/shop/src", Env: []string{"TMPDIR=" + scratch}}.Try(t,
		"fission-krm", "diff", "../fission.yaml", "--against=git:HEAD", "--output=markdown", "--exit-zero")
	require.Zero(t, out.Code, out.Stderr)
	assert.Contains(t, out.Stdout, "```diff\n@@ -1 +1 @@\n-old\n+new\n```")
	assert.NotContains(t, out.Stdout, "tests.py")
	assert.Equal(t, before, testkit.Read(t, repo.Dir))
	after, err := os.ReadFile(repo.Dir + "/.git/index")
	require.NoError(t, err)
	assert.Equal(t, index, after)
	assert.Empty(t, testkit.Read(t, scratch))

	assert.Contains(t, repo.Try(t, "fission-krm", "diff", "shop", "--against=git:empty").Stdout, "1 function to add")
	for _, revision := range []string{"nowhere", "--output=x"} {
		out = repo.Try(t, "fission-krm", "diff", "shop", "--against=git:"+revision, "--exit-zero")
		assert.Equal(t, 1, out.Code)
		assert.Contains(t, out.Stderr, "the repository has no commit")
	}
}

func TestDiffAgainstAnOverlayShowsOnlyItsSettings(t *testing.T) {
	t.Parallel()
	project := in{Dir: testkit.Repo(t, files{"src/main.py": "x", "fission.yaml": testkit.Config(simple +
		"\n  overlays: {dev: {nameSuffix: -dev}, prod: {namespace: prod, functions: {hello: {maxScale: 20}}}}")})}
	out := project.Try(t, "fission-krm", "diff", "--overlay=dev", "--against=overlay:prod")
	assert.Equal(t, 1, out.Code, out.Stderr)
	assert.True(t, strings.HasSuffix(out.Stdout, "\n1 function to rescale\n"), out.Stdout)
}

func TestPromoteCopiesArchives(t *testing.T) {
	t.Parallel()
	cdn := t.TempDir()
	web := httptest.NewServer(http.FileServer(http.Dir(cdn)))
	defer web.Close()
	images := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer images.Close()
	overlay := func(name string) string {
		return strings.ReplaceAll("\n    NAME: {lock: NAME.yaml, delivery: {url: {base: '"+web.URL+
			"/NAME', upload: '"+cdn+
			"/NAME'}, oci: {repository: '"+strings.TrimPrefix(images.URL, "http://")+"/NAME'}}}", "NAME", name)
	}
	theirs := web.URL + "/theirs.zip"
	project := in{Env: []string{"DOCKER_CONFIG=" + t.TempDir(), "FISSION_KRM_ROOT=/"}, Dir: testkit.Repo(t, files{
		"src/main.py": "x", "fission.yaml": testkit.Config(`
  defaults: {environment: python}
  functions:
  - {name: zip, deployment: {dir: src}, delivery: {mode: url}}
  - {name: image, deployment: {dir: src}, delivery: {mode: oci}}
  - {name: theirs, deployment: {url: '` + theirs + "', sha256: " + strings.Repeat("a", 64) + `}}
  overlays:` + strings.Replace(overlay("dev"), "lock: dev.yaml, ", "", 1) + overlay("staging") + overlay("prod"))})}
	testkit.Write(t, cdn, files{"theirs.zip": testkit.Noise(1, 2<<20)})

	project.Run(t, "fission-krm", "promote", "--from=dev", "--to=staging", "--dry-run")
	assert.NoDirExists(t, cdn+"/staging")
	project.Run(t, "fission-krm", "promote", "--from=dev", "--to=staging", "--require-published")
	require.NoError(t, os.RemoveAll(project.Dir+"/src"))

	published := testkit.Read(t, cdn+"/staging")
	for name := range published {
		testkit.Write(t, cdn+"/staging", files{name: "a login page"})
	}
	assert.Contains(t, project.Try(t, "fission-krm", "promote", "--from=staging", "--to=prod").Stderr,
		"something else there")
	assert.NoFileExists(t, project.Dir+"/prod.yaml")
	testkit.Write(t, cdn+"/staging", published)

	project.Run(t, "fission-krm", "promote", "--from=staging", "--to=prod", "--require-published")
	assert.Equal(t, published, testkit.Read(t, cdn+"/prod"))
	render := func(overlay string) testkit.Objects {
		return testkit.Parse(t, project.Run(t, "fission-krm", "render", "--overlay", overlay))
	}
	prod := render("prod")
	assert.Equal(t, render("staging").Names(), prod.Names())
	assert.Contains(t, field(prod.Get(t, fission.Package, "zip"), "spec.deployment.url"), "/prod/zip-")
	assert.Contains(t, field(prod.Get(t, fission.Package, "image"), "spec.deployment.oci.image"), "/prod@sha256:")
	assert.Equal(t, theirs, field(prod.Get(t, fission.Package, "theirs"), "spec.deployment.url"))
	assert.NotContains(t, project.Try(t, "fission-krm", "promote", "--from=staging", "--to=prod").Stderr, "skipped")
}

func TestRemoteBasesNeedTheFlag(t *testing.T) {
	t.Parallel()
	base := in{Dir: t.TempDir()}
	testkit.Write(t, base.Dir, files{
		"base/kustomization.yaml": "resources: [trigger.yaml]\n",
		"base/trigger.yaml": "{apiVersion: fission.io/v1, kind: TimeTrigger, metadata: {name: remote}, " +
			"spec: {cron: '@daily', functionref: {type: name, name: hello}}}",
	})
	base.Run(t, "sh", "-ec", "git init -q -b main; "+commitAll)
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "{apiVersion: v1, kind: ConfigMap, metadata: {name: downloaded}}")
	}))
	defer web.Close()
	scratch := t.TempDir()
	project := in{Env: []string{"TMPDIR=" + scratch}, Dir: testkit.Repo(t, files{
		"src/main.py": "x", "fission.yaml": testkit.Config(simple),
		"kustomization.yaml": "generators: [fission.yaml]\nresources: ['file://" + base.Dir + "//base?ref=main', " +
			web.URL + "/map.yaml]\n",
	})}
	assert.Contains(t, project.Try(t, "fission-krm", "render").Stderr, "pass --enable-remote")
	objects := testkit.Parse(t, project.Run(t, "fission-krm", "render", "--enable-remote"))
	assert.Equal(t, objects.Get(t, fission.Function, "hello").Name(),
		field(objects.Get(t, fission.TimeTrigger, "remote"), "spec.functionref.name"))
	objects.Get(t, fission.ConfigMap, "downloaded")
	left, err := os.ReadDir(scratch)
	require.NoError(t, err)
	assert.Empty(t, left, "the clone is removed")
}

func TestAPreviewUnderKpt(t *testing.T) {
	t.Parallel()
	dir := testkit.Repo(t, files{"src/main.py": "x", "fission.yaml": testkit.Config(simple + "\n  preview: pr-1")})
	for range 2 {
		out := testkit.KptRender(t, dir)
		require.Zero(t, out.Code, out.Stderr)
	}
	assert.Equal(t, testkit.Parse(t, in{Dir: dir}.Run(t, "fission-krm", "render")).Names(),
		testkit.Objects(fission.Sorted(testkit.KptObjects(t, dir))).Names())
	assert.True(t, strings.HasSuffix(testkit.KptObjects(t, dir).Get(t, fission.Function, "hello").Name(), "-pr-1"))
}
