package pipeline_test

import (
	"archive/zip"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// runInMemory must never panic or hang, whatever the files hold.
func runInMemory(t *testing.T, name string, content []byte, spec string) {
	t.Helper()
	all := map[string][]byte{"fission.yaml": []byte(testkit.Config(spec)), "src/a/main.py": []byte("a"),
		"src/b/main.py": []byte("b"), name: content}
	root := source.NewMemoryRoot(source.Snapshot{Files: all})
	configs, err := config.Load(root, filepath.Join(root.Base(), "fission.yaml"))
	if err != nil {
		return
	}
	if result, err := (&pipeline.Generator{Config: configs[0], Root: root}).Run(t.Context(), nil); err == nil {
		require.NotEmpty(t, result.Objects)
	}
}

func FuzzConfig(f *testing.F) {
	f.Add([]byte(testkit.Read(f, "testdata/everything")["fission.yaml"]))
	f.Add([]byte(testkit.Config(twoFunctions + prod + " {functions: {'*': {env: {A: b}, " +
		"spec: {podspec: {containers: [{}]}}}}}")))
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
	f.Add([]byte(testkit.Zip(f, zip.FileHeader{Name: "a/b", Method: zip.Deflate, Comment: "content"},
		zip.FileHeader{Name: "c"})))
	f.Fuzz(func(t *testing.T, data []byte) {
		runInMemory(t, "a.zip", data, python+"\n  - {name: a, deployment: {file: a.zip}}")
	})
}

func transformInMemory(t *testing.T, input []byte) {
	t.Helper()
	docs, _ := node.Parse(input)
	var items []*yaml.RNode
	for _, doc := range docs {
		items = append(items, yaml.NewRNode(doc))
	}
	root := source.NewMemoryRoot(source.Snapshot{Files: map[string][]byte{
		"fission.yaml": []byte(testkit.Config("\n  naming: hashed\n  deployer: argocd" + prod + " {namespace: n, " +
			"environments: {'*': {image: i, builder: b, env: {A: b}}}, functions: {'*': {maxScale: 3, secrets: [s], " +
			"env: {B: c}}}}")),
	}})
	configs, err := config.Load(root, filepath.Join(root.Base(), "fission.yaml"))
	require.NoError(t, err)
	if output, err := (&pipeline.Generator{Config: configs[0], Root: root}).Filter(items); err == nil {
		require.NotEmpty(t, output)
	}
}

func FuzzInput(f *testing.F) {
	f.Add([]byte(handWritten))
	f.Add([]byte("kind: Environment\nmetadata: {name: e}\n---\nkind: Function\nspec: {environment: {name: e}}"))
	f.Fuzz(transformInMemory)
}

// TestValuesOfTheWrongShape does what a fuzzer of bytes is slow to find: it gives each value of a
// valid file each other shape.
func TestValuesOfTheWrongShape(t *testing.T) {
	golden := testkit.Read(t, "testdata")
	for name, tc := range map[string]struct {
		valid string
		run   func(*testing.T, []byte)
	}{
		"config": {golden["everything/fission.yaml"], func(t *testing.T, data []byte) {
			runInMemory(t, "fission.yaml", data, "")
		}},
		"specs": {specOf("f", "include: [src/*]"), func(t *testing.T, data []byte) {
			runInMemory(t, "specs/f.yaml", data, fromSpecs)
		}},
		"lock": {golden["everything.lock.golden"], func(t *testing.T, data []byte) {
			runInMemory(t, "l.yaml", data, prod+" {lock: l.yaml, functions: {'*': {maxScale: 3, env: {A: b}}}}")
		}},
		"input":    {handWritten, transformInMemory},
		"rendered": {golden["everything.golden"], transformInMemory},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			docs, err := node.Parse([]byte(tc.valid))
			require.NoError(t, err)
			tried := map[string]bool{}
			var reshape func(n *node.Node, path string)
			reshape = func(n *node.Node, path string) {
				for key, value := range node.Entries(n) {
					reshape(value, path+node.Text(n, "kind")+"."+key.Value)
				}
				for _, item := range node.Items(n) {
					reshape(item, path+"[]")
				}
				if tried[path] {
					return
				}
				tried[path] = true
				original := *n
				for _, shape := range []*node.Node{{Kind: yaml.ScalarNode, Tag: yaml.NodeTagNull, Value: "null"},
					node.String("x"), node.Map(), node.Strings("x")} {
					*n = *shape
					data, err := node.Encode(docs...)
					require.NoError(t, err)
					tc.run(t, data)
				}
				*n = original
			}
			for _, doc := range docs {
				reshape(doc, "")
			}
			assert.Greater(t, len(tried), 20)
		})
	}
}
