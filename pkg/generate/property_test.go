package generate_test

import (
	"archive/zip"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/node"
	"github.com/fission-krm/fission-krm/internal/testkit"
	"github.com/fission-krm/fission-krm/pkg/config"
	"github.com/fission-krm/fission-krm/pkg/fission"
	"github.com/fission-krm/fission-krm/pkg/generate"
	"github.com/fission-krm/fission-krm/pkg/source"
)

// drawSpec returns a valid config with an overlay called o.
func drawSpec(t *rapid.T) string {
	one := func(label string, choices ...string) string { return rapid.SampledFrom(choices).Draw(t, label) }
	env := func() string {
		return one("env", "", "env: {A: a},", "env: {A: b, TZ: null},", "env: {B: {secretKeyRef: {name: s, key: k}}, A: null},")
	}
	var functions, patches []string
	for _, name := range rapid.SliceOfNDistinct(rapid.StringMatching(`f[a-b]{0,2}|f[a-z]{58,61}`), 1, 5, rapid.ID).Draw(t, "names") {
		code := one("code", "source: {dir: src/a},", "deployment: {dir: src/b},", "package: shared,")
		kind := one("kind", code, code+"naming: stable,", code+"executor: newdeploy,", code+"executor: newdeploy, naming: stable,", "executor: container, image: i,")
		own, patched := env(), env()
		if strings.Contains(kind, "newdeploy, naming") {
			own, patched = "", ""
		}
		triggers := one("triggers", "", "{watch: {type: pod}}", "{cron: '@daily'}, {http: {path: /"+name+"}}")
		functions = append(functions, fmt.Sprintf("{name: %s, %s %s triggers: [%s]}", name, kind, own, triggers))
		patches = append(patches, fmt.Sprintf("%s: {%s %s}", name, patched, one("patch", "", "maxScale: 3", "labels: {a: b}", "configMaps: [c]")))
	}
	return fmt.Sprintf(`
  defaults: {environment: e}
  environments: [{name: e, image: i, builder: b, %s}]
  packages: [{name: shared, source: {dir: src/b}}]
  functions: [%s]
  overlays: {o: {%s environments: {e: {%s}}, functions: {%s}}}`,
		one("environment", "", "env: {TZ: UTC}", "spec: {runtime: {podspec: {containers: [{name: e, env: [{name: A, value: e}]}]}}}"), strings.Join(functions, ", "),
		one("namespace", "", "namespace: n,"), one("environment patch", "", "builder: b2", "image: i2", "env: {TZ: CET}"), strings.Join(patches, ", "))
}

func TestEveryReferenceResolvesAndTransformersAgree(t *testing.T) {
	dir := project(t, "")
	rapid.Check(t, func(rt *rapid.T) {
		testkit.Write(t, dir, files{"fission.yaml": testkit.Config(drawSpec(rt))})
		run := func(overlay, input string) outcome {
			out, err := try(t, dir, generate.Options{Overlay: overlay}, input)
			require.NoError(rt, err)
			return out
		}
		generated := run("o", "")
		for _, o := range generated.Objects {
			require.NoError(rt, fission.CheckName(o.Name()))
			for _, link := range o.Links() {
				if slices.Contains(fission.Kinds(), link.To) {
					require.Contains(rt, generated.Names(), string(link.To)+"/"+link.Name())
				}
			}
		}
		transformed := run("o", run("", "").yaml)
		require.Equal(rt, generated.Canonical(), transformed.Canonical(), "a transformer gives what a generator does")
		require.Equal(rt, transformed.Canonical(), run("o", transformed.yaml).Canonical(), "a second run changes nothing")
	})
}

// runInMemory must never panic or hang, whatever the files hold.
func runInMemory(t *testing.T, name string, content []byte, spec string) {
	t.Helper()
	all := map[string][]byte{"fission.yaml": []byte(testkit.Config(spec)), "src/a/main.py": []byte("a"), "src/b/main.py": []byte("b"), name: content}
	root := source.NewMemoryRoot(source.Snapshot{Files: all})
	configs, err := config.Load(root, filepath.Join(root.Base(), "fission.yaml"))
	if err != nil {
		return
	}
	if result, err := (&generate.Generator{Config: configs[0], Root: root}).Run(t.Context(), nil); err == nil {
		require.NotEmpty(t, result.Objects)
	}
}

func FuzzConfig(f *testing.F) {
	f.Add([]byte(testkit.Read(f, "testdata/everything")["fission.yaml"]))
	f.Add([]byte(testkit.Config(twoFunctions + prod + " {functions: {'*': {env: {A: b}, spec: {podspec: {containers: [{}]}}}}}")))
	f.Fuzz(func(t *testing.T, data []byte) { runInMemory(t, "fission.yaml", data, "") })
}

func FuzzSpecs(f *testing.F) {
	f.Add([]byte(specOf("f", "include: [src/*]\nexclude: [b]")))
	f.Fuzz(func(t *testing.T, data []byte) { runInMemory(t, "specs/f.yaml", data, fromSpecs) })
}

func FuzzEnvFile(f *testing.F) {
	f.Add([]byte("export A='b' # c\nD=\"e\\\"\n\"\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		runInMemory(t, "a.env", data, "\n  environments: [{name: e, image: i, envFile: a.env}]")
	})
}

func FuzzIgnoreFile(f *testing.F) {
	f.Add([]byte("*.log\n!/a/**/[b-c]?\\ \n"))
	f.Fuzz(func(t *testing.T, data []byte) { runInMemory(t, "src/a/.fissionignore", data, twoFunctions) })
}

func FuzzLock(f *testing.F) {
	f.Add([]byte(testkit.Read(f, "testdata")["everything.lock.golden"]))
	f.Fuzz(func(t *testing.T, data []byte) {
		runInMemory(t, "l.yaml", data, prod+" {lock: l.yaml, functions: {'*': {maxScale: 3}}}")
	})
}

func FuzzZip(f *testing.F) {
	f.Add([]byte(testkit.Zip(f, zip.FileHeader{Name: "a/b", Method: zip.Deflate, Comment: "content"}, zip.FileHeader{Name: "c"})))
	f.Fuzz(func(t *testing.T, data []byte) {
		runInMemory(t, "a.zip", data, python+"\n  - {name: a, deployment: {file: a.zip}}")
	})
}

func FuzzInput(f *testing.F) {
	f.Add([]byte(handWritten))
	f.Fuzz(func(t *testing.T, data []byte) {
		docs, _ := node.Parse(data)
		var input []*yaml.RNode
		for _, doc := range docs {
			input = append(input, yaml.NewRNode(doc))
		}
		root := source.NewMemoryRoot(source.Snapshot{Files: map[string][]byte{
			"fission.yaml": []byte(testkit.Config("\n  naming: hashed\n  deployer: argocd" + prod + " {namespace: n, environments: {'*': {env: {A: b}}}, functions: {'*': {maxScale: 3, env: {B: c}}}}")),
		}})
		configs, err := config.Load(root, filepath.Join(root.Base(), "fission.yaml"))
		require.NoError(t, err)
		if output, err := (&generate.Generator{Config: configs[0], Root: root}).Filter(input); err == nil {
			require.NotEmpty(t, output)
		}
	})
}
