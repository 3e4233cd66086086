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

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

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
	source := files{"main.py": strings.Repeat("print(1)\n", 100), "build": "make", "bin/run": "#!/bin/sh\n",
		"café/🙂 x.txt": "", "lib/real.py": "r"}
	dir := testkit.Repo(t, files{"src/link.py": "-> lib/real.py", "fission.yaml": testkit.Config("\n  functions: " +
		"[{name: f, environment: e, source: {dir: src}, buildcmd: ./build}]")})
	testkit.Write(t, filepath.Join(dir, "src"), source)
	source["link.py"] = "r"
	got, executable := unarchive(t, testkit.Literal(t,
		testkit.Parse(t, in{Dir: dir}.Run(t, "fission-krm", "render")).Get(t, fission.Package, "f")))
	assert.Equal(t, source, got)
	assert.ElementsMatch(t, []string{"build", "bin/run"}, executable)
}

func TestFieldsAreThoseOfTheCRDs(t *testing.T) {
	committed, err := os.ReadFile(testkit.Checkout("internal/fission/fields.json"))
	require.NoError(t, err)
	assert.Equal(t, string(committed), in{}.Run(t, "go", "run", "./genfields"), "run `make generate`")
}

func TestWorkflowsPassActionlint(t *testing.T) {
	workflows, err := filepath.Glob(testkit.Checkout("examples/*/.github/workflows/*.yaml"))
	require.NoError(t, err)
	require.Len(t, workflows, 3)
	ours, err := filepath.Glob(testkit.Checkout(".github/workflows/*.yaml"))
	require.NoError(t, err)
	recipes := t.TempDir()
	testkit.Write(t, recipes, testkit.Recipes(t)["Previews on GitHub Actions"].Files)
	ours = append(ours, recipes+"/.github/workflows/preview.yaml")
	out := in{}.Try(t, append(append([]string{testkit.Need(t, "actionlint")}, workflows...), ours...)...)
	assert.Zero(t, out.Code, fmt.Sprint(out))
}
