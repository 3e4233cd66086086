package render_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render"
	"github.com/fission-krm/fission-krm/internal/render/pipeline"
	"github.com/fission-krm/fission-krm/internal/support/budget"
	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

type files = testkit.Files

const hello = `
  environments: [{name: python, image: python-env}]
  functions: [{name: hello, environment: python, deployment: {dir: src}, triggers: [{http: {path: /hello}}]}]`

func project(t *testing.T, more files) string {
	t.Helper()
	all := files{"fission.yaml": testkit.Config(hello), "src/main.py": "x"}
	maps.Copy(all, more)
	return testkit.Repo(t, all)
}

func rendered(ctx context.Context, dir string, limits budget.Limits) (string, error) {
	result, err := render.Path(ctx, dir, render.Options{Root: dir, Options: pipeline.Options{Limits: limits}})
	if err != nil {
		return "", err
	}
	var out strings.Builder
	err = result.WriteYAML(&out, result.Objects)
	return out.String(), err
}

// With its schema a patch merges a Widget's parts by name, and without it the patch replaces them.
func widgets(withSchema bool) files {
	all := files{
		"widget.yaml": "{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}, parts: [{name: old}]}",
		"kustomization.yaml": "generators: [fission.yaml]\nresources: [widget.yaml]\n" +
			"patches: [{patch: '{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}, " +
			"parts: [{name: new}]}'}]\n",
		"schema.json": `{"definitions": {"Widget": {"type": "object",
			"x-kubernetes-group-version-kind": [{"group": "example.com", "kind": "Widget", "version": "v1"}],
			"properties": {"parts": {"type": "array", "items": {"type": "object"},
				"x-kubernetes-patch-merge-key": "name", "x-kubernetes-patch-strategy": "merge"}}}}}`,
	}
	if withSchema {
		all["kustomization.yaml"] += "openapi: {path: schema.json}\n"
	}
	return all
}

func TestASchemaDoesNotOutliveItsBuild(t *testing.T) {
	for _, withSchema := range []bool{false, true, false} {
		out, err := rendered(t.Context(), project(t, widgets(withSchema)), budget.Limits{})
		require.NoError(t, err)
		assert.Equal(t, withSchema, strings.Contains(out, "name: old"))
	}
}

func TestFiftyRendersAtOnceGiveWhatEachGivesAlone(t *testing.T) {
	outside := testkit.Repo(t, files{"secret": "s", "base/kustomization.yaml": "namePrefix: x"})
	shapes := []files{
		{}, {"kustomization.yaml": "{generators: [fission.yaml], namePrefix: p-}"},
		{"src/leak": "-> " + outside + "/secret"},
		{"kustomization.yaml": "generators: [fission.yaml]"}, {"fission.yaml": "]"},
	}
	var dirs, alone []string
	for i := range 50 {
		tree := maps.Clone(shapes[i%len(shapes)])
		if i%16 == 0 { // few, since each parses Kubernetes' schema again
			tree = widgets(i%32 == 0)
		}
		tree["src/main.py"] = testkit.Noise(byte(i), 2000)
		dirs = append(dirs, project(t, tree))
		alone = append(alone, fmt.Sprint(rendered(t.Context(), dirs[i], budget.Limits{})))
	}
	together := make([]string, len(dirs))
	var renders sync.WaitGroup
	for i, dir := range dirs {
		renders.Go(func() { together[i] = fmt.Sprint(rendered(t.Context(), dir, budget.Limits{})) })
	}
	renders.Wait()
	assert.Equal(t, alone, together)
	assert.Contains(t, together[1], "name: p-hello-")
	assert.Contains(t, together[2], "leads outside the root")
}

func TestNothingIsReadOutsideTheRoot(t *testing.T) {
	with := func(spec string) files { return files{"fission.yaml": testkit.Config(hello + "\n  " + spec)} }
	kustomization := func(fields string) files {
		return files{"kustomization.yaml": "generators: [fission.yaml]\n" + fields}
	}
	for name, tree := range map[string]files{
		"a link":          {"src/leak": "-> ../../other/a.env"},
		"a linked config": {"fission.yaml": "-> ../other/fission.yaml"},
		"a directory":     with("packages: [{name: p, environment: python, deployment: {dir: ../other}}]"),
		"an env file":     with("defaults: {envFile: ../other/a.env}"),
		"from":            with("from: ../other/fission.yaml"),
		"specs":           with("specs: {dir: ../other}"),
		"a lock":          with("overlay: o\n  overlays: {o: {lock: ../other/fission.yaml}}"),
		"each": {
			"fission.yaml": testkit.Config(" {functions: [{each: '../other/*', executor: container, image: i}]}"),
		},
		"a base":          kustomization("resources: [../other]"),
		"a Secret's file": kustomization("secretGenerator: [{name: s, envs: [../other/a.env]}]"),
	} {
		repo := testkit.Repo(t, files{
			"other/a.env": "A=b", "other/fission.yaml": testkit.Config(" {}"),
			"other/kustomization.yaml": "namePrefix: x",
		})
		t.Setenv("FISSION_KRM_ROOT", repo) // neither this nor the work tree widens a root that is given
		all := files{"fission.yaml": testkit.Config(hello), "src/main.py": "x"}
		maps.Copy(all, tree)
		testkit.Write(t, filepath.Join(repo, "tenant"), all)
		_, err := rendered(t.Context(), filepath.Join(repo, "tenant"), budget.Limits{})
		assert.ErrorContains(t, err, "leads outside the root", name)
	}
}

func TestAFileThatBecomesALinkLeadsNowhere(t *testing.T) {
	dir := project(t, files{
		"fission.yaml": testkit.Config(hello + "\n  delivery: {mode: url, url: {base: 'https://example.com'}}"),
	})
	result, err := render.Path(t.Context(), dir, render.Options{Root: dir})
	require.NoError(t, err)
	moved := filepath.Join(t.TempDir(), "main.py")
	require.NoError(t, os.Rename(filepath.Join(dir, "src/main.py"), moved))
	require.NoError(t, os.Symlink(moved, filepath.Join(dir, "src/main.py")))
	_, err = io.ReadAll(result.Packages[0].Blob.Open(t.Context()))
	assert.ErrorContains(t, err, "escapes")
}

func TestNoEntryStartsGit(t *testing.T) {
	bin := testkit.Repo(t, files{"git": "#!/bin/sh\n: > \"$0.ran\"\nexit 1\n"})
	require.NoError(t, os.Chmod(filepath.Join(bin, "git"), 0o755))
	t.Setenv("PATH", bin)
	for _, field := range []string{"resources", "components", "generators"} {
		for _, entry := range []string{
			"file:///repo//{a}", "git@127.0.0.1:a/b?ref={", "ssh://127.0.0.1/a\n/b", "git@127.0.0.1:broken",
		} {
			dir := project(t, files{
				"kustomization.yaml": fmt.Sprintf("%s: [%q]", field, entry), "git@127.0.0.1:broken": "]",
			})
			_, err := rendered(t.Context(), dir, budget.Limits{})
			assert.Error(t, err)
			assert.NoFileExists(t, filepath.Join(bin, "git.ran"), "%s: %s", field, entry)
		}
	}
}

func TestLimits(t *testing.T) {
	dense := func(n int) string { return "[" + strings.Repeat("a,", n) + "]" }
	functions := ""
	for i := range 100 {
		functions += fmt.Sprintf("{name: f%d, executor: container, image: i},", i)
	}
	for want, c := range map[string]struct {
		tree   files
		limits budget.Limits
	}{
		"more than 3 objects":     {nil, budget.Limits{Objects: 3}},
		"more than 2 B of source": {files{"src/main.py": "abc"}, budget.Limits{Bytes: 2}},
		"more than 512.0 KiB of memory": {
			files{"src/main.py": testkit.Noise(1, 150_000)}, budget.Limits{Memory: 512 << 10},
		},
		"r.yaml: the render needs": {
			files{"kustomization.yaml": "resources: [r.yaml]", "r.yaml": dense(2000)}, budget.Limits{Memory: 1 << 20},
		},
		"more than 5 objects": {
			files{"fission.yaml": testkit.Config(hello) + "---\n" + strings.ReplaceAll(testkit.Config(hello), "name: ",
				"name: x")},
			budget.Limits{Objects: 5},
		},
	} {
		_, err := rendered(t.Context(), project(t, c.tree), c.limits)
		found, _ := errors.AsType[diag.List](err)
		if assert.ErrorContains(t, err, want) && assert.Len(t, found, 1) {
			assert.Equal(t, diag.OverLimit, found[0].Kind)
		}
	}
	for want, tree := range map[string]files{
		"fission.yaml: its punctuation": {"fission.yaml": dense(300_000)},
		"r.yaml: its punctuation":       {"kustomization.yaml": "resources: [r.yaml]", "r.yaml": dense(600_000)},
		"s.yaml: its punctuation": {
			"fission.yaml": testkit.Config(" {specs: {dir: specs}}"), "specs/s.yaml": dense(600_000),
		},
		"with `from` and `defaults`": {"fission.yaml": testkit.Config(" {defaults: {secrets: " + dense(10_000) +
			"}, functions: [" + functions + "]}")},
	} {
		_, err := rendered(t.Context(), project(t, tree), budget.Limits{})
		assert.ErrorContains(t, err, want)
	}
}

func TestACancelledRenderEnds(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, tree := range []files{nil, {"kustomization.yaml": "generators: [fission.yaml]"}} {
		_, err := rendered(ctx, project(t, tree), budget.Limits{})
		assert.ErrorIs(t, err, context.Canceled)
	}
}

func TestTheHostsNamespaceComesLast(t *testing.T) {
	dir := project(t, files{"kustomization.yaml": "generators: [fission.yaml]\n" +
		"patches: [{patch: '{apiVersion: fission.io/v1, kind: HTTPTrigger, metadata: {name: hello}, " +
		"spec: {host: a.example.com}}'}]"})
	result, err := render.Path(t.Context(), dir, render.Options{Options: pipeline.Options{HostNamespace: "host"}})
	require.NoError(t, err)
	objects := testkit.Objects(result.Objects)
	assert.Equal(t, "a.example.com", testkit.Field(objects.Get(t, fission.HTTPTrigger, "hello"), "spec.host"))
	assert.Equal(t, "host", testkit.Field(objects.Get(t, fission.Function, "hello"),
		"spec.package.packageref.namespace"))
	assert.Equal(t, "host", result.Packages[0].Namespace)
}
