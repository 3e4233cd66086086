package test

import (
	"archive/zip"
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/stretchr/testify/assert"

	"github.com/fission-krm/fission-krm/internal/testkit"
)

const configMap = "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}"

func TestWhatIsNotUsedIsNotPruned(t *testing.T) {
	const unused, forgetful = "this config is not used", "resources: [cm.yaml]"
	specs := func(dir string, more files) files {
		all := specFiles(dir, "", "")
		maps.Copy(all, more)
		return all
	}
	tryInputs(t, map[string]input{
		"a config": {files: files{"kustomization.yaml": forgetful, "cm.yaml": configMap},
			fails: "add `generators: [fission.yaml]` to kustomization.yaml"},
		"a base's": {command: ours("render", "prod"), fails: unused, files: files{"prod/kustomization.yaml": "resources: [../base]",
			"base/kustomization.yaml": forgetful, "base/cm.yaml": configMap, "base/fission.yaml": helloConfig("")}},
		"under Argo CD": {files: files{"kustomization.yaml": forgetful, "cm.yaml": configMap},
			command: ours("argocd", "generate"), fails: unused},
		"a second config":       {files: files{"fission.yml": strings.Replace(helloConfig(""), "shop", "other", 1)}, fails: unused},
		"specs beside a config": {files: specs("specs/", nil), fails: "the spec directory specs is not used"},
		"under another name":    {files: specs("deploy/", nil), fails: "`specs: {dir: deploy}`"},
		"specs beside a kustomization": {command: ours("render", "app"), fails: "the spec directory specs is not used",
			files: specs("app/specs/", files{"app/kustomization.yaml": forgetful, "app/cm.yaml": configMap})},

		"other specs": {files: files{"specs/openapi.yaml": "openapi: 3.1.0"}},
		"a config that another is from": {files: files{"kustomization.yaml": "generators: [prod.yaml]",
			"prod.yaml": strings.Replace(testkit.Config("\n  from: fission.yaml"), "shop", "prod", 1)}},
	})
}

func TestAnEmptyValueIsNotTheDefault(t *testing.T) {
	t.Parallel()
	project := helloProject(t, "", nil)
	for _, args := range [][]string{
		{"render", "--overlay", ""}, {"render", "-o", ""}, {"apply", "--context="}, {"gc", "--overlay="},
		{"publish", "--to="}, {"init", ""},
	} {
		out := project.Try(t, ours(args...)...)
		assert.Equal(t, 2, out.Code, args)
		assert.Contains(t, out.Stderr, "is empty, as from a variable that is not set", args)
	}
	app := testkit.NewArgoApp(t, project.Dir, ".", "default", `[{"name": "overlay", "string": ""}]`)
	assert.Contains(t, app.Generate(t).Stderr, "the plugin parameter overlay is empty")
	project.Stdin = evalInput(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: input}, data: {overlay: ''}}")
	assert.Contains(t, project.Try(t, ours()...).Stderr, "the option overlay is empty")
}

func TestOneOutputHasOneOwner(t *testing.T) {
	t.Parallel()
	project := helloProject(t, "", files{
		"other/fission.yaml": strings.Replace(helloConfig("deployment: {dir: ../src}"), "shop", "other", 1)})
	project.Run(t, ours("render", "-o", "out")...)
	before := testkit.Read(t, project.Dir)
	for _, args := range []string{"other", "--namespace=dev", "--preview=pr-1"} {
		assert.Contains(t, project.Try(t, ours("render", args, "-o", "out")...).Stderr,
			"out holds the output of shop in the namespace default", args)
	}
	assert.Equal(t, before, testkit.Read(t, project.Dir))
	testkit.Write(t, project.Dir, files{"fission.yaml": strings.Replace(helloConfig(""), "hello", "renamed", 1)})
	project.Run(t, ours("render", "-o", "out")...)
}

func TestTwoOverlaysCannotShareALock(t *testing.T) {
	locks := func(second string) string {
		return helloConfig("") + "  overlays: {prod: {lock: a.yaml}, staging: {lock: " + second + "}}"
	}
	const shared = "is also the lock of the overlay prod"
	tryInputs(t, map[string]input{
		"by name":   {files: files{"fission.yaml": locks("./a.yaml")}, fails: shared},
		"by a link": {files: files{"fission.yaml": locks("b.yaml"), "a.yaml": "", "b.yaml": "-> a.yaml"}, fails: shared},
	})
}

func TestAnOverlayDirectoryIsNotPassedOver(t *testing.T) {
	t.Parallel()
	project := in{Dir: testkit.Repo(t, nil)}
	project.Run(t, ours("init")...)
	project.Shell(t, "echo 'namespace: default' >> overlays/dev/kustomization.yaml")
	project.Run(t, ours("render", "--overlay=dev")...)
	project.Shell(t, "echo 'secretGenerator: [{name: db, literals: [a=b]}]' >> overlays/dev/kustomization.yaml")
	out := project.Try(t, ours("render", "--overlay=dev")...)
	assert.Contains(t, out.Stderr, "use the path overlays/dev in place of the overlay's name")
	assert.Empty(t, out.Stdout)
	for _, args := range [][]string{{"overlays/dev"}, {"fission.yaml", "--overlay=dev"}, {"--overlay=prod"}} {
		project.Run(t, ours(append([]string{"render"}, args...)...)...)
	}
}

func TestAReleaseStopsIfItCannotSeeItsArchives(t *testing.T) {
	t.Parallel()
	var status atomic.Int32
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(int(status.Load()))
	}))
	defer web.Close()
	images := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer images.Close()
	locked := lockedProject(t, web.URL)
	elsewhere := helloProject(t, "deployment: {url: '"+web.URL+"/a.zip', sha256: "+strings.Repeat("a", 64)+"}",
		nil)
	push := ours("push", "oci://"+strings.TrimPrefix(images.URL, "http://")+"/shop:main")
	for project, push := range map[*in][]string{&locked: append(slices.Clone(push), "--overlay=prod"), &elsewhere: push} {
		project.Env = []string{"DOCKER_CONFIG=" + t.TempDir()}
		for _, answer := range []int32{http.StatusForbidden, http.StatusInternalServerError} {
			status.Store(answer)
			out := project.Try(t, push...)
			assert.Contains(t, out.Stderr, "if only the cluster can fetch it, pass --assume-published")
			assert.Empty(t, out.Stdout)
		}
		status.Store(http.StatusForbidden)
		project.Run(t, append(push, "--assume-published")...)
		status.Store(http.StatusNotFound)
		assert.Contains(t, project.Try(t, append(push, "--assume-published")...).Stderr, "404 Not Found")
	}
}

func TestALargeZipThatIsCutShortIsNotPublished(t *testing.T) {
	t.Parallel()
	cdn, whole := t.TempDir(), testkit.Zip(t, zip.FileHeader{Name: "a", Comment: testkit.Noise(1, 60_000)})
	whole = "PK" + testkit.Noise(2, 2<<20) + whole
	web := httptest.NewServer(http.FileServer(http.Dir(cdn)))
	defer web.Close()
	project := helloProject(t, fmt.Sprintf("deployment: {url: '%s/a.zip', sha256: '%x'}", web.URL,
		sha256.Sum256([]byte(whole))), nil)
	testkit.Write(t, cdn, files{"a.zip": whole[:len(whole)-1000]})
	assert.Contains(t, project.Try(t, ours("render", "--require-published")...).Stderr, "something else there")
	testkit.Write(t, cdn, files{"a.zip": whole})
	project.Run(t, ours("render", "--require-published")...)
}
