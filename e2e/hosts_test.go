package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

const (
	execFunction      = `"exec: {path: fission-krm}"`
	containerFunction = `"container: {image: 'fission-krm:dev', mounts: [{type: bind, src: ., dst: /src}]}"`
)

// TestEveryHostAgrees renders one project everywhere.
func TestEveryHostAgrees(t *testing.T) {
	config := testkit.Config(`
  namespace: shop
  deployer: argocd
  rollout: {check: false} # as only some hosts would fold it by themselves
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
	kpt := func(t *testing.T, dir, function string) testkit.Objects {
		t.Helper()
		require.NoError(t, os.Remove(dir+"/kustomization.yaml"))
		testkit.Write(t, dir, files{"Kptfile": testkit.Kptfile(function)})
		out := testkit.KptRender(t, dir)
		require.Zero(t, out.Code, out.Stderr)
		return testkit.KptObjects(t, dir)
	}
	for host, render := range map[string]func(*testing.T) testkit.Objects{
		"render": func(t *testing.T) testkit.Objects {
			return printed(t, in{Dir: project(execFunction)}.Try(t, "fission-krm", "render"))
		},
		"render a container": func(t *testing.T) testkit.Objects {
			return printed(t, in{Dir: project(containerFunction)}.Try(t, "fission-krm", "render"))
		},
		"kpt": func(t *testing.T) testkit.Objects { return kpt(t, project(execFunction), "exec: fission-krm") },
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
			return kpt(t, dir, "image: localhost/fission-krm:dev")
		},
		"the Argo CD sidecar": func(t *testing.T) testkit.Objects {
			needImage(t)
			app := testkit.NewArgoApp(t, filepath.Dir(project(execFunction)), "app", "other", "")
			args := []string{"docker", "run", "--rm", "--network=none", "--user=999", "--entrypoint=",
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
