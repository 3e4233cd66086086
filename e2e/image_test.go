package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

var sharedImage shared[struct{}]

// needImage runs `make image` with a buildah that has storage of its own. Then it puts a `docker` on PATH that
// runs containers with that buildah.
func needImage(t *testing.T) {
	t.Helper()
	buildah := testkit.Need(t, "buildah")
	if os.Geteuid() != 0 {
		require.NotEqual(t, "true", os.Getenv("CI"), "running the image needs root, and CI may skip nothing")
		testkit.Skip(t, "running the image needs root")
	}
	sharedImage.get(t, func() *struct{} {
		prefix := filepath.Dir(filepath.Dir(buildah))
		testkit.Write(t, scratch, files{
			"storage.conf": fmt.Sprintf("[storage]\ndriver = 'vfs'\ngraphroot = '%[1]s/images'\nrunroot = '%[1]s/run'\n",
				scratch),
			"containers.conf": fmt.Sprintf("[engine]\nhelper_binaries_dir = ['%[1]s/libexec/podman', '%[1]s/lib/podman']\n"+
				"[network]\nnetwork_config_dir = '%[2]s/networks'\n", prefix, scratch),
			"config.json": "{}", // no credentials, in DOCKER_CONFIG
			"policy.json": `{"default": [{"type": "insecureAcceptAnything"}]}`,
			"bin/buildah": fmt.Sprintf("#!/bin/sh\ncase $1 in build | from) verb=$1 && shift && "+
				"set -- $verb --signature-policy %s/policy.json \"$@\" ;; esac\nexec %s \"$@\"\n", scratch, buildah),
		})
		require.NoError(t, os.Chmod(scratch+"/bin/buildah", 0o755))
		require.NoError(t, testkit.PrependPath(scratch+"/bin"))
		in{Dir: testkit.Checkout()}.Run(t, "make", "image") // it finds no Docker engine
		require.NoError(t, testkit.PrependPath(testkit.Checkout("e2e/testdata/bin")))
		if exec.CommandContext(t.Context(), "unshare", "--net", "true").Run() != nil {
			testkit.Announce(t, "STAND-IN", "no network namespace can be made here, so the containers have a network")
		}
		return &struct{}{}
	})
}

func TestContainerExampleEqualsExec(t *testing.T) {
	needImage(t)
	examples := testkit.Examples(t)
	dir := filepath.Join(examples, "container")
	want := map[string]string{}
	for _, level := range []string{"base", "prod"} {
		want[level] = in{Dir: dir}.Run(t, "kustomize", "build", "--enable-alpha-plugins", level)
	}
	assert.Equal(t, "Welcome", testkit.Parse(t, want["prod"]).Variables(t, "hello")["GREETING"])
	for _, level := range []string{"base", "prod"} {
		config := testkit.Parse(t, testkit.Read(t, dir)[level+"/fission.yaml"])[0]
		config.SetAnnotation("config.kubernetes.io/function", "exec: {path: fission-krm}")
		testkit.Write(t, dir, files{level + "/fission.yaml": fission.RNodes(testkit.Objects{config})[0].MustString()})
		assert.Equal(t, want[level], in{Dir: dir}.Run(t, testkit.KustomizeBuild(level)...))
	}
}

func TestContainerOverlayWithFrom(t *testing.T) {
	needImage(t)
	dir := filepath.Join(testkit.Examples(t), "overlays")
	want := in{Dir: dir}.Run(t, testkit.KustomizeBuild("prod")...)
	config := strings.NewReplacer("exec:\n        path: fission-krm", "container: {image: 'fission-krm:dev'}",
		"../base", "/base").Replace(testkit.Read(t, dir)["prod/fission.yaml"])
	testkit.Write(t, dir, files{"prod/fission.yaml": config})
	assert.Equal(t, want, in{Dir: dir}.Run(t, "kustomize", "build", "--enable-alpha-plugins", "--mount",
		"type=bind,src="+dir+",dst=/src", "prod"))
}

func TestContainerWithoutAMount(t *testing.T) {
	needImage(t)
	for _, source := range []string{"src", "."} {
		config := testkit.Config("\n  functions: [{name: f, environment: e, deployment: {dir: " + source + "}}]")
		dir := testkit.Repo(t, files{"src/main.py": "x", "kustomization.yaml": "generators: [fission.yaml]",
			"fission.yaml": strings.Replace(config, execFunction, `"container: {image: 'fission-krm:dev'}"`, 1)})
		out := in{}.Try(t, "kustomize", "build", "--enable-alpha-plugins", dir)
		assert.NotZero(t, out.Code)
		assert.Empty(t, out.Stdout)
		assert.Contains(t, out.Stderr, "- {type: bind, src: ., dst: /src}")
	}
}

func TestContainerCannotReadAClosedFile(t *testing.T) {
	needImage(t)
	dir := filepath.Join(testkit.Examples(t), "container/base")
	require.NoError(t, os.Chmod(dir+"/src/hello/main.py", 0o600))
	out := in{}.Try(t, "kustomize", "build", "--enable-alpha-plugins", dir)
	assert.Contains(t, out.Stderr, "src/hello/main.py: permission denied")
	assert.Empty(t, out.Stdout)
}
