package e2e

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// clone commits the working tree to a new repository, tags it, and returns a clone from its URL.
func clone(t *testing.T) in {
	t.Helper()
	testkit.Need(t, "git")
	origin, dir := t.TempDir(), t.TempDir()
	in{Dir: testkit.Checkout(), Env: []string{"GIT_DIR=" + origin, "GIT_WORK_TREE=."}}.Run(t, "sh", "-c",
		"git init -q && git add -A && git -c user.name=test -c user.email=test@example.com commit -qm test && git "+
			"tag v0.0.1")
	in{}.Run(t, "git", "clone", "-q", "file://"+origin, dir)
	return in{Dir: dir}
}

func assertWorksOutsideTheCheckout(t *testing.T, binary string) {
	t.Helper()
	elsewhere := in{Dir: t.TempDir()}
	elsewhere.Run(t, binary, "init")
	assert.Len(t, testkit.Parse(t, elsewhere.Run(t, binary, "render", "overlays/prod")).OfKind(fission.Rollout), 1)
}

// TestInstallFromAClone runs the README's first commands, but for `make test`, which CI has just run.
func TestInstallFromAClone(t *testing.T) {
	checkout, bin := clone(t), t.TempDir()
	checkout.Env = []string{"GOBIN=" + bin}
	script := testkit.CodeBlocks(t, "README.md", "sh")[0]
	require.Contains(t, script, "\nmake test\n")
	assert.Contains(t, checkout.Run(t, "sh", "-ec", strings.Replace(script, "\nmake test\n", "\n", 1)),
		"kind: Function")
	checkout.Run(t, "make", "install")
	require.NoError(t, os.RemoveAll(checkout.Dir))
	assertWorksOutsideTheCheckout(t, filepath.Join(bin, "fission-krm"))
}

// TestInstallFromARelease builds only this machine's archive. All six would take most of CI's time.
func TestInstallFromARelease(t *testing.T) {
	goreleaser, checkout := testkit.Need(t, "goreleaser"), clone(t)
	// GoReleaser only parses it, and refuses file://.
	checkout.Run(t, "git", "remote", "set-url", "origin", "https://example.com/fission-krm/fission-krm.git")
	checkout.Run(t, goreleaser, "check")
	config, err := os.ReadFile(testkit.Checkout(".goreleaser.yaml"))
	require.NoError(t, err)
	narrowed := testkit.Repo(t, files{"config.yaml": strings.NewReplacer("linux, darwin, windows", runtime.GOOS,
		"amd64, arm64", runtime.GOARCH).Replace(string(config))})
	const image = "registry.example.com/fission-krm:v0.0.1"
	checkout.Env = []string{"RELEASE_IMAGE=" + image}
	checkout.Run(t, goreleaser, "release", "--snapshot", "--config", narrowed+"/config.yaml")

	archives, err := filepath.Glob(checkout.Dir + "/dist/*.tar.gz")
	require.NoError(t, err)
	require.Len(t, archives, 1)
	dist := testkit.Read(t, checkout.Dir+"/dist")
	assert.Contains(t, dist["checksums.txt"],
		fmt.Sprintf("%x", sha256.Sum256([]byte(dist[filepath.Base(archives[0])]))))
	unpacked := in{Dir: t.TempDir()}
	unpacked.Run(t, "tar", "-xzf", archives[0])
	require.NoError(t, os.RemoveAll(checkout.Dir))
	assert.Contains(t, unpacked.Run(t, "./fission-krm", "version"), "v0.0.1")
	deploy := testkit.Read(t, testkit.Checkout("deploy"))
	for name, content := range deploy {
		deploy[name] = strings.ReplaceAll(content, "fission-krm:dev", image)
	}
	assert.Equal(t, deploy, testkit.Read(t, unpacked.Dir+"/deploy"))
	assertWorksOutsideTheCheckout(t, unpacked.Dir+"/fission-krm")
}

func TestMakeManifestsPushesAnImageThatRuns(t *testing.T) {
	host := startRegistry(t)
	checkout := in{Dir: testkit.Checkout(), Env: []string{dockerLogin(t, host, password)}}
	printed := testkit.Parse(t, checkout.Run(t, "make", "--no-print-directory", "manifests", "REPOSITORY="+host+"/ours",
		"ARCH="+runtime.GOARCH))
	deployments := printed.OfKind("Deployment.apps")
	require.Len(t, deployments, 3)
	reference := field(deployments[0], "spec.template.spec.containers.image")
	require.Regexp(t, "^"+host+"/ours@sha256:", reference)
	digest, err := name.NewDigest(reference)
	require.NoError(t, err)
	image, err := remote.Image(digest, remote.WithAuth(&authn.Basic{Username: user, Password: password}))
	require.NoError(t, err)
	files, err := io.ReadAll(mutate.Extract(image))
	require.NoError(t, err)
	unpacked := in{Dir: t.TempDir(), Stdin: string(files)}
	unpacked.Run(t, "tar", "-x")
	assertWorksOutsideTheCheckout(t, unpacked.Dir+"/usr/local/bin/fission-krm")
	assert.FileExists(t, unpacked.Dir+"/usr/local/bin/fission-krm-controller")
}

func TestDeployInstallsThroughFlux(t *testing.T) {
	testkit.Need(t, "flux")
	host := startRegistry(t)
	install := testkit.Read(t, testkit.Checkout("deploy/flux"))["install.yaml"]
	url := "oci://" + host + "/fission-krm/deploy:v0.0.1"
	pulled := in{Dir: t.TempDir(), Env: []string{dockerLogin(t, host, password)}}
	pulled.Run(t, "flux", "push", "artifact", url, "--path", testkit.Checkout("deploy"), "--source", "test",
		"--revision", "v0.0.1@sha1:0", "--reproducible")
	pulled.Run(t, "flux", "pull", "artifact", url, "--output", ".")
	k := testkit.Parse(t, install)[1]
	file := filepath.Join(testkit.Repo(t, files{"k.yaml": fission.RNodes(testkit.Objects{k})[0].MustString()}),
		"k.yaml")
	assert.Contains(t, pulled.Run(t, "flux", "build", "kustomization", k.Name(), "--path", field(k, "spec.path"),
		"--kustomization-file", file, "--dry-run"), "kind: CronJob")
}
