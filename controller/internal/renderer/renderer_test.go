package renderer_test

import (
	"fmt"
	"log"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/controller/internal/renderer"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

type files = testkit.Files

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == renderer.ChildArgument {
		if err := renderer.Child(os.Stdin, os.Stdout); err != nil {
			log.Fatal(err)
		}
		return
	}
	os.Exit(m.Run())
}

func config(archive string) string {
	return testkit.Config("\n  functions: [{name: f, environment: python, naming: stable, deployment: " + archive + "}]")
}

func request(t *testing.T, more files) renderer.Request {
	t.Helper()
	workspace := renderer.Workspace(t.TempDir())
	testkit.Write(t, workspace.Source(), files{"fission.yaml": config("{dir: src}"), "src/main.py": "code"})
	testkit.Write(t, workspace.Source(), more)
	return renderer.Request{Workspace: workspace, Limits: renderer.Limits{Time: time.Minute, Memory: 1 << 30, Source: 1 << 30}}
}

func run(t *testing.T, r renderer.Request) renderer.Result {
	t.Helper()
	result, err := renderer.Run(t.Context(), r)
	require.NoError(t, err)
	return result
}

func TestTheDigestIsThatOfTheOutput(t *testing.T) {
	plain := run(t, request(t, nil))
	require.Empty(t, plain.Problems)
	assert.Equal(t, plain.Digest, run(t, request(t, files{"README.md": "text"})).Digest)
	assert.NotEqual(t, plain.Digest, run(t, request(t, files{"src/main.py": "other code"})).Digest)
}

func TestWhatFluxLeavesOut(t *testing.T) {
	testkit.Need(t, "git")
	for name, row := range map[string]struct {
		more files
		lost string
		says string
	}{
		"an image":                 {files{"src/a/logo.png": "x"}, "src/a", "src/a/logo.png is in Git, and Flux has left"},
		"the only file":            {nil, "src", "src/main.py is in Git"},
		"the config":               {nil, "fission.yaml", "fission.yaml is in Git"},
		"an ignore file":           {files{"src/.fissionignore": "x"}, "src/.fissionignore", ".fissionignore is in Git"},
		"a zip to repack":          {files{"a.zip": "x", "fission.yaml": config("{file: a.zip}")}, "a.zip", "`!/a.zip`"},
		"a link":                   {files{"src/lib": "-> ../lib", "lib/a": "x"}, "src/lib", "src/lib is a symbolic link"},
		"a link above the source":  {files{"l": "-> .", "fission.yaml": config("{dir: l/src}")}, "l", "l is a symbolic link"},
		"a resource":               {files{"kustomization.yaml": "resources: [a.yaml]", "a.yaml": ""}, "a.yaml", "a.yaml is in Git"},
		"a file of a ConfigMap":    {files{"kustomization.yaml": "configMapGenerator: [{name: c, files: [a.png]}]", "a.png": "x"}, "a.png", "a.png is in Git"},
		"the kustomization":        {files{"kustomization.yaml": "generators: [fission.yaml]"}, "kustomization.yaml", "kustomization.yaml is in Git"},
		"a whole function":         {files{"fn/a.py": "x", "fn/b.py": "x", "fission.yaml": testkit.Config("\n  functions: [{each: fn/*.py, environment: e, deployment: {file: '{path}'}}]")}, "fn/b.py", "fn/b.py is in Git"},
		"the index":                {nil, ".git/index", "!/.git/index"},
		"outside any source":       {files{"docs/a.png": "x", "docs/l": "-> a.png"}, "docs", ""},
		"excluded":                 {files{"src/a/b.png": "x", "src/.fissionignore": "*.png"}, "src/a", ""},
		"not matched by `include`": {files{"src/a.png": "x", "fission.yaml": config("{dir: src, include: ['**/*.py']}")}, "src/a.png", ""},
	} {
		t.Run(name, func(t *testing.T) {
			r := request(t, row.more)
			r.IsGit = true
			testkit.Command{Dir: r.Workspace.Source()}.Run(t, "sh", "-ec", "git init -q; git add -Af; rm -r "+row.lost)
			result := run(t, r)
			if assert.Contains(t, result.Problems, row.says); row.says == "" {
				assert.Equal(t, run(t, request(t, row.more)), result)
			}
			assert.NotContains(t, result.Problems, r.Workspace)
		})
	}
}

func TestNothingOutsideTheSourceIsRead(t *testing.T) {
	for _, more := range []files{
		{"fission.yaml": config("{file: ../secret.yaml}")},
		{"kustomization.yaml": "resources: [../secret.yaml]"},
		{"kustomization.yaml": "configMapGenerator: [{name: c, files: [../secret.yaml]}]"},
		{"src/link": "-> ../../secret.yaml"},
	} {
		r := request(t, more)
		testkit.Write(t, string(r.Workspace), files{"secret.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: s}}"})
		assert.Contains(t, run(t, r).Problems, "outside the root", more)
	}
	r := request(t, nil)
	testkit.Write(t, string(r.Workspace), files{"secret": "x"})
	testkit.Write(t, r.Workspace.Source(), files{"kustomization.yaml": fmt.Sprintf(
		"configMapGenerator: [{name: c, files: [%q]}]", r.Workspace+"/secret")})
	assert.Contains(t, run(t, r).Problems, "outside the root")
}

func TestAKustomizationMayNameAFileAboveItAsUnderFlux(t *testing.T) {
	r := request(t, files{
		"prod/kustomization.yaml": "resources: [../namespace.yaml]\ngenerators: [../fission.yaml]",
		"namespace.yaml":          "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}",
		"fission.yaml":            config("{dir: /src}"),
	})
	r.Path = "./prod"
	require.Empty(t, run(t, r).Problems)
	assert.Contains(t, testkit.Read(t, r.Workspace.Output()), "rollout/namespace_shop.yaml")
}

func TestLimits(t *testing.T) {
	r := request(t, nil)
	r.Limits.Time = time.Nanosecond
	assert.Contains(t, run(t, r).Problems, "--render-timeout")

	// Each level of the kustomization doubles the one below, which no estimate of ours sees.
	doubling := files{"0/kustomization.yaml": "configMapGenerator: [{name: c, files: [data]}]", "0/data": strings.Repeat("x", 2<<20)}
	const levels = 10
	for i := 1; i <= levels; i++ {
		doubling[fmt.Sprint(i, "/kustomization.yaml")] = fmt.Sprintf("resources: [../%[1]da, ../%[1]db]", i)
		for _, side := range []string{"a", "b"} {
			doubling[fmt.Sprint(i, side, "/kustomization.yaml")] = fmt.Sprintf("namePrefix: %s\nresources: [../%d]",
				side, i-1)
		}
	}
	r = request(t, doubling)
	r.Path, r.Limits.Memory = fmt.Sprint(levels), 64<<20
	problems := run(t, r).Problems
	t.Log(problems)
	assert.Contains(t, problems, "memory")
}
