package stack_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// readsItsArchive answers with what only a faithful copy of the archive gives.
const readsItsArchive = `import os, subprocess

def main():
    here = os.path.dirname(__file__)
    ran = subprocess.check_output([here + "/bin/run"]).decode()
    return ran + open(here + "/café/🙂 x.txt").read() + " %d" % os.path.getsize(here + "/noise")
`

func TestFissionsFetcherLoadsOurArchives(t *testing.T) {
	needCluster(t)
	const large = 2 * fission.MaxLiteral
	for _, row := range []struct {
		mode, field string
		role        fission.Role
		size        int
	}{
		{"literal", "literal", fission.Deployment, 1000},
		{"url", "url", fission.Deployment, large},
		{"url", "url", fission.Source, large},
		{"oci", "oci.image", fission.Deployment, large},
	} {
		t.Run(fmt.Sprint(row.role, " by ", row.mode), func(t *testing.T) {
			p := newProject(t)
			dir, url := cluster.Files()
			testkit.Write(t, p.Dir, files{
				"src/main.py": readsItsArchive, "src/bin/run": "#!/bin/sh\nprintf 'ran '\n",
				"src/café/🙂 x.txt": "text", "src/noise": testkit.Noise(1, row.size),
				"fission.yaml": testkit.Config(fmt.Sprintf(`
  delivery: {mode: %s, url: {base: %q}, oci: {repository: %s/%s}}
  environments: [{name: python, image: %s, builder: %s, spec: {poolsize: 1, terminationGracePeriod: 1}}]
  functions: [{name: f, environment: python, %s: {dir: src}, triggers: [{http: {path: %s}}]}]`,
					row.mode, url, cluster.Registry(), p.Namespace, p.Image, p.Builder, row.role, p.path("f"))),
			})
			p.Run(t, "fission-krm", "publish", "--to", dir)
			p.apply(t, "--require-published")
			assert.NotEmpty(t, field(p.live(t).Get(t, fission.Package, "f"), "spec."+string(row.role)+"."+row.field))
			p.answers(t, "f", fmt.Sprint("ran text ", row.size))
		})
	}
}

func TestTheTimerCallsAHashedFunction(t *testing.T) {
	p := newProject(t, readyToRun)
	testkit.Write(t, p.Dir, files{
		"src/main.py": "def main():\n    print('the timer has called')\n    return ''\n",
		"fission.yaml": testkit.Config(fmt.Sprintf(`
  environments: [{name: python, image: %s, spec: {poolsize: 0, terminationGracePeriod: 1}}]
  functions: [{name: f, environment: python, executor: newdeploy, deployment: {dir: src}, triggers: [{cron: "@every 1s"}]}]`, p.Image)),
	})
	p.apply(t)
	eventually(t, func() string {
		log := p.Try(t, "kubectl", "logs", "-l", "fission-krm.dev/name=f", "--all-containers")
		return unless(strings.Contains(log.Stdout, "the timer has called"), "the log is %v", log)
	})
}

// TestReleaseAssets follows the example's workflow, with a directory behind a redirect in place of GitHub.
func TestReleaseAssets(t *testing.T) {
	p := newProject(t)
	p.Dir = filepath.Join(testkit.Examples(t), "release-assets")
	mux := http.NewServeMux()
	mux.Handle("/cdn/", http.StripPrefix("/cdn/", http.FileServer(http.Dir(p.Dir+"/dist"))))
	mux.HandleFunc("/example/", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "/cdn/"+filepath.Base(r.URL.Path), http.StatusFound)
	})
	github := httptest.NewUnstartedServer(mux)
	require.NoError(t, github.Listener.Close())
	node, _, _ := strings.Cut(cluster.Registry(), ":")
	var err error
	github.Listener, err = new(net.ListenConfig).Listen(t.Context(), "tcp", node+":0") // where pods can reach it
	require.NoError(t, err)
	github.Start()
	defer github.Close()
	config := strings.NewReplacer("https://github.com", github.URL, `"/{name}"`,
		`"`+p.path("{name}")+`"`).Replace(testkit.Read(t, p.Dir)["fission.yaml"])
	testkit.Write(t, p.Dir, files{"fission.yaml": config})
	args := []string{
		"apply", "-n", p.Namespace, "--image", "python=" + p.Image + ":pinned", "--require-published", "--prune",
	}

	p.refuses(t, "says where to upload it, and it cannot be fetched yet", args...)
	p.Run(t, "fission-krm", "publish", "--to", "dist")
	assert.Contains(t, p.Try(t, "fission-krm", "publish", "--to", "dist").Stderr, "0 uploaded, 2 skipped")
	p.apply(t, args[1:]...)
	objects := p.live(t)
	assert.Equal(t, p.Image+":pinned", field(objects.Get(t, fission.Environment, "python"), "spec.runtime.image"))
	assert.Equal(t, "gateway", field(objects.Get(t, fission.HTTPTrigger, "new-id"), "spec.routeConfig.provider"))
	assert.Regexp(t, `^{"id": "[0-9a-f-]{36}"}`, call(t.Context(), p.path("new-id")).body)
	assert.Regexp(t, `^{"now": "\d{4}-`, call(t.Context(), p.path("clock")).body)
}
