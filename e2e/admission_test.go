package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	fissionutils "github.com/fission/fission/pkg/utils"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/testkit"
	"github.com/fission-krm/fission-krm/pkg/fission"
)

func TestEveryExampleIsAdmitted(t *testing.T) {
	c, examples := startCluster(t), testkit.Examples(t)
	projects := map[string][]string{"everything": {testkit.Checkout("pkg/generate/testdata/everything"), "--overlay", "prod"}}
	for _, name := range testkit.ExampleProjects(t, examples) {
		projects[name] = []string{filepath.Join(examples, name)}
	}
	for name, args := range projects {
		t.Run(name, func(t *testing.T) {
			manifests := in{}.Run(t, append([]string{"fission-krm", "render", "-n", c.namespace(t)}, args...)...)
			first := c.apply(t, manifests)
			assert.Equal(t, first, c.apply(t, manifests), "a second apply changes no resourceVersion")
		})
	}
}

// TestTheServerIsStrict shows that the test above can fail.
func TestTheServerIsStrict(t *testing.T) {
	c := startCluster(t)
	manifests := in{}.Run(t, "fission-krm", "render", "-n", c.namespace(t), testkit.Checkout("examples/triggers/fission.yaml"))
	for want, broken := range map[string]string{
		"field not declared in schema": strings.Replace(manifests, "poolsize:", "poolSize:", 1),
		"admission webhook":            strings.Replace(manifests, "messageQueueType: kafka", "messageQueueType: pigeon", 1),
	} {
		_, err := c.tryApply(t, broken)
		assert.ErrorContains(t, err, want)
	}
}

func TestLargestLiteralIsAdmitted(t *testing.T) {
	c := startCluster(t)
	dir := testkit.Repo(t, files{"blob": testkit.Noise(1, fission.MaxLiteral), "fission.yaml": testkit.Config("\n  functions: [{name: f, environment: e, deployment: {file: blob}}]")})
	c.apply(t, in{Dir: dir}.Run(t, "fission-krm", "render", "-n", c.namespace(t)))
}

func TestAnEditGivesOneNewPackage(t *testing.T) {
	c, dir := startCluster(t), filepath.Join(testkit.Examples(t), "python")
	namespace := c.namespace(t)
	testkit.Write(t, dir, files{"kustomization.yaml": testkit.Read(t, dir)["kustomization.yaml"] + "namespace: " + namespace + "\n"})
	c.apply(t, in{}.Run(t, testkit.KustomizeBuild(dir)...))
	old := c.objects(t, namespace).Get(t, fission.Package, "invoice")

	testkit.Write(t, dir, files{"src/invoice/billing/totals.py": "# edited"})
	c.apply(t, in{}.Run(t, testkit.KustomizeBuild(dir)...))
	objects := c.objects(t, namespace)
	assert.Len(t, objects.OfKind(fission.Package), 2)
	assert.Equal(t, field(old, "metadata.resourceVersion"), field(objects.Get(t, fission.Package, old.Name()), "metadata.resourceVersion"))
	fn := objects.Get(t, fission.Function, field(objects.Get(t, fission.HTTPTrigger, "invoice"), "spec.functionref.name"))
	code, _ := testkit.Unzip(t, testkit.Literal(t, objects.Get(t, fission.Package, field(fn, "spec.package.packageref.name"))))
	assert.Equal(t, "# edited", code["billing/totals.py"])
}

// unarchive unpacks as Fission's fetcher does, and returns the files and those that are executable.
func unarchive(t *testing.T, data []byte) (unpacked files, executable []string) {
	t.Helper()
	archive, dir := filepath.Join(t.TempDir(), "archive"), t.TempDir()
	require.NoError(t, os.WriteFile(archive, data, 0o600))
	isZip, err := fissionutils.IsZip(t.Context(), archive)
	require.NoError(t, err)
	require.True(t, isZip)
	require.NoError(t, fissionutils.Unarchive(t.Context(), archive, dir))
	unpacked = testkit.Read(t, dir)
	for name := range unpacked {
		info, err := os.Stat(filepath.Join(dir, name))
		require.NoError(t, err)
		if require.Contains(t, []fs.FileMode{0o644, 0o755}, info.Mode(), name); info.Mode() == 0o755 {
			executable = append(executable, name)
		}
	}
	return unpacked, executable
}

func TestFissionUnpacksOurZips(t *testing.T) {
	source := files{"main.py": strings.Repeat("print(1)\n", 100), "build": "make", "bin/run": "#!/bin/sh\n", "café/🙂 x.txt": "", "lib/real.py": "r"}
	dir := testkit.Repo(t, files{"src/link.py": "-> lib/real.py", "fission.yaml": testkit.Config("\n  functions: [{name: f, environment: e, source: {dir: src}, buildcmd: ./build}]")})
	testkit.Write(t, filepath.Join(dir, "src"), source)
	source["link.py"] = "r"
	got, executable := unarchive(t, testkit.Literal(t, testkit.Parse(t, in{Dir: dir}.Run(t, "fission-krm", "render")).Get(t, fission.Package, "f")))
	assert.Equal(t, source, got)
	assert.ElementsMatch(t, []string{"build", "bin/run"}, executable)
}

func TestFieldsAreThoseOfTheCRDs(t *testing.T) {
	committed, err := os.ReadFile(testkit.Checkout("pkg/fission/fields.json"))
	require.NoError(t, err)
	assert.Equal(t, string(committed), in{}.Run(t, "go", "run", "./genfields"), "run `make generate`")
}

func TestWorkflowsPassActionlint(t *testing.T) {
	workflows, err := filepath.Glob(testkit.Checkout("examples/*/.github/workflows/*.yaml"))
	require.NoError(t, err)
	require.Len(t, workflows, 3)
	ours, err := filepath.Glob(testkit.Checkout(".github/workflows/*.yaml"))
	require.NoError(t, err)
	out := in{}.Try(t, append(append([]string{testkit.Need(t, "actionlint")}, workflows...), ours...)...)
	assert.Zero(t, out.Code, fmt.Sprint(out))
}
