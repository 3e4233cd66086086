package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/dev/testkit"
	"github.com/fission-krm/fission-krm/pkg/fission"
)

var sharedEngine shared[struct{ absent string }]

// needImage starts a Docker engine of our own, with no network, and runs `make image` on it.
func needImage(t *testing.T) {
	t.Helper()
	engine := sharedEngine.get(t, func() *struct{ absent string } {
		dockerd, err := exec.LookPath("dockerd")
		if err != nil || os.Geteuid() != 0 {
			return &struct{ absent string }{"starting a Docker engine needs dockerd and root"}
		}
		testkit.Write(t, scratch, files{"daemon.json": "{}"})
		err = daemon(t, syscall.SIGTERM, func() bool { return in{}.Try(t, "docker", "version").Code == 0 },
			dockerd, "--host", os.Getenv("DOCKER_HOST"), "--config-file", scratch+"/daemon.json", "--data-root",
			scratch+"/docker", "--exec-root", scratch+"/exec", "--pidfile", scratch+"/docker.pid",
			"--storage-driver=vfs", "--bridge=none", "--iptables=false", "--ip6tables=false", "--ip-forward=false",
			"--ip-masq=false")
		if err != nil {
			return &struct{ absent string }{err.Error()}
		}
		in{Dir: testkit.Checkout(), Env: []string{"DOCKER_BUILDKIT=0"}}.Run(t, "make", "image")
		return &struct{ absent string }{}
	})
	if engine.absent != "" {
		testkit.Skip(t, engine.absent)
	}
}

const (
	execFunction      = `"exec: {path: fission-krm}"`
	containerFunction = `"container: {image: 'fission-krm:dev', mounts: [{type: bind, src: ., dst: /src}]}"`
)

// TestEveryHostAgrees renders one project everywhere.
func TestEveryHostAgrees(t *testing.T) {
	config := testkit.Config(`
  namespace: shop
  deployer: argocd
  overlay: prod
  defaults: {environment: python}
  environments: [{name: python, image: python-env, builder: python-builder, env: {TZ: UTC}}]
  functions:
  - {name: built, source: {dir: src/built, add: [{dir: src/shared, to: shared}]}, buildcmd: ./build, triggers: [{http: {path: /built}}, {watch: {type: pod}}]}
  - {name: ready, deployment: {dir: src/ready}, executor: newdeploy, secrets: [db], triggers: [{cron: "@daily"}]}
  overlays: {prod: {functions: {"*": {maxScale: 7, envFile: src/prod.vars}}}}`)
	project := func(function string) string {
		repo := testkit.Repo(t, files{"app/kustomization.yaml": "generators: [fission.yaml]",
			"app/fission.yaml": strings.Replace(config, execFunction, function, 1)})
		testkit.Write(t, repo+"/app/src", files{
			"built/main.py": strings.Repeat("print('é')\r\n", 200), "built/build": "make", "built/tool": "#!/bin/sh\n",
			"shared/data.bin": testkit.Noise(1, 5000),
			"ready/index.js":  "x", "ready/package.json": "{}", "ready/lib": "-> ../shared", "prod.vars": "A=b",
		})
		require.NoError(t, os.Chmod(repo+"/app/src/built/main.py", 0o755))
		return repo + "/app"
	}
	want := testkit.Parse(t, in{}.Run(t, testkit.KustomizeBuild(project(execFunction))...))
	require.Len(t, want.OfKind(fission.Package), 2)
	printed := func(t *testing.T, out testkit.Outcome) testkit.Objects {
		t.Helper()
		require.Zero(t, out.Code, out.Stderr)
		return testkit.Parse(t, out.Stdout)
	}
	kpt := func(t *testing.T, dir string, args ...string) testkit.Objects {
		t.Helper()
		require.NoError(t, os.Remove(dir+"/kustomization.yaml"))
		printed(t, testkit.KptRender(t, dir, in{}, args...))
		return testkit.KptObjects(t, dir)
	}
	for host, render := range map[string]func(*testing.T) testkit.Objects{
		"render": func(t *testing.T) testkit.Objects {
			return printed(t, in{Dir: project(execFunction)}.Try(t, "fission-krm", "render"))
		},
		"render a container": func(t *testing.T) testkit.Objects {
			return printed(t, in{Dir: project(containerFunction)}.Try(t, "fission-krm", "render"))
		},
		"kpt": func(t *testing.T) testkit.Objects { return kpt(t, project(execFunction), "fission-krm") },
		"Argo CD": func(t *testing.T) testkit.Objects {
			return printed(t, testkit.NewArgoApp(t, filepath.Dir(project(execFunction)), "app", "other",
				"").Generate(t))
		},
		"kustomize with the container": func(t *testing.T) testkit.Objects {
			needImage(t)
			return printed(t, in{}.Try(t, "kustomize", "build", "--enable-alpha-plugins", project(containerFunction)))
		},
		"kpt with the container": func(t *testing.T) testkit.Objects {
			needImage(t)
			dir := project(execFunction)
			in{Dir: dir}.Run(t, "fission-krm", "embed")
			return kpt(t, dir, "docker", "run", "--rm", "-i", "--network=none", "--user=nobody", "fission-krm:dev")
		},
		"the Argo CD sidecar": func(t *testing.T) testkit.Objects {
			needImage(t)
			app := testkit.NewArgoApp(t, filepath.Dir(project(execFunction)), "app", "other", "")
			args := []string{"docker", "run", "--rm", "--network=none", "--read-only", "--user=999", "--entrypoint=",
				"--volume", filepath.Dir(app.Dir) + ":/tmp/repo:ro", "--workdir=/tmp/repo/app"}
			for _, variable := range app.Env {
				args = append(args, "--env", variable)
			}
			return printed(t, in{}.Try(t, append(append(args, "fission-krm:dev"), app.Args("generate")...)...))
		},
	} {
		t.Run(host, func(t *testing.T) { assert.Equal(t, want.Canonical(), render(t).Canonical()) })
	}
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
